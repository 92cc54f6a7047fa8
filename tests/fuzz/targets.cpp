#include "fuzz/targets.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "api/allocations.h"
#include "base/errors.h"
#include "base/files/steady_reading.h"

namespace brink::fuzz {
namespace {

constexpr size_t kLargestBlock = size_t{1} << 22;

constexpr Target kTargets[] = {
    {"onnx", read_model},        {"tensorflow", read_model},       {"tflite", read_model}, {"ir", read_ir},
    {"old_ir", read_ir},         {"arrays", read_arrays},          {"media", read_media},  {"state", read_state},
    {"layers", read_gpu_layers}, {"saved_model", read_saved_model}};

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directory(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path = std::filesystem::temp_directory_path() / format("brink-fuzz-{}", getpid());
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

bool is_accepted(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the tool reports it as a refusal too.
  }
  return false;
}

bool try_target(const Target& target, std::string_view bytes) {
  // Files are then copied to the heap, where AddressSanitizer sees a read past their end.
  FileCapture capture(kLargestBlock);
  return is_accepted([&] { testing::with_largest_allocation(kLargestBlock, [&] { target.read(bytes); }); });
}

std::string scratch_path(std::string_view name) {
  static const ScratchFolder folder;
  return folder.path / name;
}

std::string scratch_file(std::string_view name, std::string_view bytes) {
  std::string path = scratch_path(name);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace brink::fuzz
