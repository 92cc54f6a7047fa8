#include "execute/gpu/context.h"

#include "base/errors.h"

namespace brink::gpu {
namespace {

std::string megabytes(int64_t bytes) { return format("{:.1f} MB", static_cast<double>(bytes) / 1e6); }

bool includes_files(std::string_view source, std::string_view options) {
  for (size_t at = source.find('#'); at != std::string_view::npos; at = source.find('#', at + 1)) {
    if (trim(source.substr(at + 1, 80)).starts_with("include")) return true;
  }
  return options.find("include") != std::string_view::npos;
}

std::string indented(std::string_view log) {
  constexpr size_t kMostLines = 30;
  std::string text;
  size_t count = 0;
  for (const std::string& line : split(log, '\n')) {
    if (trim(line).empty()) continue;
    if (++count > kMostLines) return text + "\n    ...";
    text += "\n    " + line;
  }
  return text;
}

}  // namespace

Context& Context::of(const Hardware& hardware) {
  static std::mutex mutex;
  static auto* const contexts = new std::map<const Hardware*, Context*>;
  const std::lock_guard lock(mutex);
  Context*& context = (*contexts)[&hardware];
  if (context == nullptr) context = new Context(hardware);
  return *context;
}

Context::Context(const Hardware& hardware) : hardware_(&hardware), driver_(hardware.open(hardware)) {}

void Context::require_buffer(int64_t bytes, std::string_view purpose) const {
  if (bytes <= hardware_->largest_buffer_bytes) return;
  throw Unsupported("the GPU has too little memory for {}: it takes {} in one piece, and '{}' allows {}{}", purpose,
                    megabytes(bytes), hardware_->name, megabytes(hardware_->largest_buffer_bytes), memory_hint());
}

SharedBuffer Context::allocate(int64_t bytes, std::string_view purpose, const void* contents) {
  if (bytes == 0) return allocate(1, purpose);  // No API has empty buffers.
  require_buffer(bytes, purpose);
  // Drivers promise more than they have, and fail later or hang, so brink counts for itself.
  if (const int64_t in_use = bytes_in_use_.fetch_add(bytes); in_use + bytes > hardware_->memory_bytes) {
    bytes_in_use_ -= bytes;
    throw Unsupported(
        "the GPU ran out of memory for {}: it takes {} more, and brink already uses {} of the {} of '{}'{}", purpose,
        megabytes(bytes), megabytes(in_use), megabytes(hardware_->memory_bytes), hardware_->name, memory_hint());
  }
  std::unique_ptr<Buffer> buffer;
  try {
    buffer = driver_->allocate(bytes, contents, format("allocating {} for {}", megabytes(bytes), purpose));
  } catch (const Error&) {
    bytes_in_use_ -= bytes;
    throw;
  }
  return {buffer.release(), [this, bytes](const Buffer* released) {
            delete released;
            bytes_in_use_ -= bytes;
          }};
}

Build Context::compile(const Source& source) const {
  Build build = driver_->build(source);
  build.log = indented(build.log);
  return build;
}

Build Context::build(const Source& source, const ProgramCache& cache) {
  const std::string options = source.user_options.value_or("");
  // A key cannot tell whether an included file has changed.
  if (includes_files(source.text, options)) return compile(source);

  const std::string key = format("{}\n{}\n{}", hardware_->versions, options, source.text);
  const std::lock_guard lock(modules_mutex_);
  if (const auto known = modules_.find(key); known != modules_.end()) return {known->second};
  const auto binary = cache.find(key);
  Build result{binary ? driver_->load(source, *binary) : nullptr};
  if (!result.module) {
    result = compile(source);
    if (!result.module) return result;
    if (cache.is_enabled()) cache.keep(key, result.module->binary());
  }

  // brink's own programs are few, but a custom layer has one for each shape.
  constexpr size_t kMostIdle = 256;
  if (modules_.size() >= kMostIdle)
    std::erase_if(modules_, [](const auto& entry) { return entry.second.use_count() == 1; });
  modules_.emplace(key, result.module);
  return result;
}

}  // namespace brink::gpu
