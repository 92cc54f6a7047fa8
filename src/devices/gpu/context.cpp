#include "devices/gpu/context.h"

#include "base/errors.h"
#include "devices/gpu/digest.h"

namespace brink::gpu {
namespace {

std::string megabytes(int64_t bytes) { return format("{:.1f} MB", static_cast<double>(bytes) / 1e6); }

std::string binary_of(cl_program program) {
  std::string binary(queried<size_t>(cl().GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* target = binary.data();
  const bool is_read = !binary.empty() &&
                       cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof target, &target, nullptr) == CL_SUCCESS;
  return is_read ? binary : "";
}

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
  static auto* const contexts = new std::map<cl_device_id, Context*>;
  const std::lock_guard lock(mutex);
  Context*& context = (*contexts)[hardware.id];
  if (context == nullptr) context = new Context(hardware);
  return *context;
}

Context::Context(const Hardware& hardware) : hardware_(&hardware) {
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(hardware.platform_id), 0};
  cl_int status = CL_SUCCESS;
  context_ = cl().CreateContext(properties.data(), 1, &hardware.id, nullptr, nullptr, &status);
  check(status, format("opening '{}'", hardware.name));
}

Owned<cl_command_queue> Context::make_queue(bool timed) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_command_queue> queue(
      cl().CreateCommandQueue(context_, hardware_->id, timed ? CL_QUEUE_PROFILING_ENABLE : 0, &status));
  check(status, "making a command queue");
  return queue;
}

void Context::require_buffer(int64_t bytes, std::string_view purpose) const {
  if (bytes <= hardware_->largest_buffer_bytes) return;
  throw Unsupported("the GPU has too little memory for {}: it takes {} in one piece, and '{}' allows {}{}", purpose,
                    megabytes(bytes), hardware_->name, megabytes(hardware_->largest_buffer_bytes), kMemoryHint);
}

Buffer Context::create_buffer(int64_t bytes, const void* contents, std::string_view purpose) {
  require_buffer(bytes, purpose);
  // Drivers promise more than they have, and fail later or hang, so brink counts for itself.
  if (const int64_t in_use = bytes_in_use_.fetch_add(bytes); in_use + bytes > hardware_->memory_bytes) {
    bytes_in_use_ -= bytes;
    throw Unsupported(
        "the GPU ran out of memory for {}: it takes {} more, and brink already uses {} of the {} of '{}'{}", purpose,
        megabytes(bytes), megabytes(in_use), megabytes(hardware_->memory_bytes), hardware_->name, kMemoryHint);
  }
  cl_int status = CL_SUCCESS;
  const cl_mem_flags flags = contents != nullptr ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  const Buffer buffer(cl().CreateBuffer(context_, flags, bytes, const_cast<void*>(contents), &status),
                      [this, bytes](cl_mem memory) {
                        if (memory != nullptr) cl().ReleaseMemObject(memory);
                        bytes_in_use_ -= bytes;
                      });
  if (status != CL_SUCCESS) check(status, format("allocating {} for {}", megabytes(bytes), purpose));
  return buffer;
}

// OpenCL has no empty buffers.
Buffer Context::allocate(int64_t bytes, std::string_view purpose) {
  return create_buffer(std::max<int64_t>(bytes, 1), nullptr, purpose);
}

Buffer Context::constant(std::string_view bytes) {
  if (bytes.empty()) return allocate(0, "weights");
  const std::pair key{bytes.size(), digest(bytes)};
  const std::lock_guard lock(constants_mutex_);
  if (constants_.size() >= constants_to_sweep_at_) {
    std::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
    constants_to_sweep_at_ = 2 * constants_.size() + 64;
  }
  Buffer buffer = constants_[key].lock();
  if (!buffer) constants_[key] = buffer = create_buffer(std::ssize(bytes), bytes.data(), "weights");
  return buffer;
}

Module Context::load(const std::string& binary, const std::string& options) const {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(cl().CreateProgramWithBinary(context_, 1, &hardware_->id, &size, &bytes, nullptr, nullptr));
  const bool is_built =
      program && cl().BuildProgram(program.get(), 1, &hardware_->id, options.c_str(), nullptr, nullptr) == CL_SUCCESS;
  return is_built ? Module(std::move(program)) : nullptr;
}

Build Context::compile(const std::string& source, const std::string& options) const {
  const char* text = source.data();
  const size_t size = source.size();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(cl().CreateProgramWithSource(context_, 1, &text, &size, &status));
  check(status, "reading a kernel");
  status = cl().BuildProgram(program.get(), 1, &hardware_->id, options.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return {std::move(program)};
  if (status == CL_OUT_OF_HOST_MEMORY) check(status, "building a kernel");
  return {nullptr, status,
          indented(queried_text(cl().GetProgramBuildInfo, program.get(), hardware_->id, CL_PROGRAM_BUILD_LOG))};
}

Build Context::build(const std::string& source, const std::string& options, const ProgramCache& cache) {
  // A key cannot tell whether an included file has changed.
  if (includes_files(source, options)) return compile(source, options);

  const std::string key = format("{}\n{}\n{}", hardware_->driver, options, source);
  const std::lock_guard lock(modules_mutex_);
  if (const auto known = modules_.find(key); known != modules_.end()) return {known->second};
  const auto binary = cache.find(key);
  Build result{binary ? load(*binary, options) : nullptr};
  if (!result.module) {
    result = compile(source, options);
    if (!result.module) return result;
    if (cache.is_enabled()) cache.keep(key, binary_of(result.module.get()));
  }

  // brink's own programs are few, but a custom layer has one for each shape.
  constexpr size_t kMostIdle = 256;
  if (modules_.size() >= kMostIdle)
    std::erase_if(modules_, [](const auto& entry) { return entry.second.use_count() == 1; });
  modules_.emplace(key, result.module);
  return result;
}

}  // namespace brink::gpu
