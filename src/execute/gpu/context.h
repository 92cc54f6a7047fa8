#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "execute/gpu/hardware.h"
#include "execute/gpu/program_cache.h"

namespace brink::gpu {

using SharedBuffer = std::shared_ptr<const Buffer>;

/// The connection to one device, which all models of the process share. Any number of threads may use it.
class Context {
 public:
  /// It is never destroyed, since drivers do not take calls while the process ends.
  static Context& of(const Hardware& hardware);

  const Hardware& hardware() const { return *hardware_; }
  std::unique_ptr<Queue> make_queue(bool is_timed) const { return driver_->make_queue(is_timed); }
  /// Throws Unsupported if the device has too little memory. `purpose` completes "for ...". With `contents` it is a
  /// read-only copy.
  SharedBuffer allocate(int64_t bytes, std::string_view purpose, const void* contents = nullptr);
  int64_t bytes_in_use() const { return bytes_in_use_; }
  /// Throws Unsupported unless one buffer can be that large.
  void require_buffer(int64_t bytes, std::string_view purpose) const;

  /// Builds unless the program is in memory or in `cache`. The log comes a line each, indented.
  Build build(const Source& source, const ProgramCache& cache);

 private:
  explicit Context(const Hardware& hardware);
  Build compile(const Source& source) const;

  const Hardware* hardware_;
  std::unique_ptr<Driver> driver_;
  std::atomic<int64_t> bytes_in_use_ = 0;

  std::mutex modules_mutex_;
  std::map<std::string, std::shared_ptr<const Module>> modules_;
};

}  // namespace brink::gpu
