#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "devices/gpu/hardware.h"
#include "devices/gpu/program_cache.h"

namespace brink::gpu {

/// Memory on the device.
using Buffer = std::shared_ptr<std::remove_pointer_t<cl_mem>>;
/// A program that is built.
using Module = std::shared_ptr<std::remove_pointer_t<cl_program>>;

/// Either a module, or why there is none.
struct Build {
  Module module;
  cl_int status = CL_SUCCESS;
  /// The compiler's messages, a line each, indented.
  std::string log = {};
};

/// The connection to one OpenCL device, which all models of the process share. Any number of threads may use it.
class Context {
 public:
  /// It is never destroyed, since drivers do not take calls while the process ends.
  static Context& of(const Hardware& hardware);

  const Hardware& hardware() const { return *hardware_; }
  Owned<cl_command_queue> make_queue(bool timed) const;
  /// Throws Unsupported if the device has no room. `purpose` completes "for ...".
  Buffer allocate(int64_t bytes, std::string_view purpose);
  /// A read-only copy of `bytes`. Equal contents share one buffer, so plans for several shapes hold their weights once.
  Buffer constant(std::string_view bytes);
  /// Throws Unsupported unless one buffer can be that large.
  void require_buffer(int64_t bytes, std::string_view purpose) const;

  /// Builds unless the program is in memory or in `cache`.
  Build build(const std::string& source, const std::string& options, const ProgramCache& cache);

 private:
  explicit Context(const Hardware& hardware);
  Buffer create_buffer(int64_t bytes, const void* contents, std::string_view purpose);
  Module load(const std::string& binary, const std::string& options) const;
  Build compile(const std::string& source, const std::string& options) const;

  const Hardware* hardware_;
  cl_context context_ = nullptr;
  std::atomic<int64_t> bytes_in_use_ = 0;

  std::mutex constants_mutex_;
  std::map<std::pair<size_t, std::uint64_t>, Buffer::weak_type> constants_;
  size_t constants_to_sweep_at_ = 0;

  std::mutex modules_mutex_;
  std::map<std::string, Module> modules_;
};

}  // namespace brink::gpu
