#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/errors.h"
#include "base/integers.h"

// All that brink asks of a GPU's API: allocate, build, launch, copy and time. Each folder here implements it, and the
// build takes one. Kernels come as OpenCL C 1.2. A call that fails throws Unsupported, with the cause and a hint.
namespace brink::gpu {

inline Remedy on_the_cpu() { return {Remedy::device, {"CPU"}}; }

/// Ends a message about device memory.
inline Hint memory_hint() {
  return Hint("\n  hint: use a smaller input or batch, fewer requests, {}, or {}",
              Remedy{Remedy::setting, {"GPU_PRECISION", "f16"}}, on_the_cpu());
}

/// Memory on the device.
class Buffer {
 public:
  virtual ~Buffer() = default;

  /// Never 0, and unlike its address never that of an earlier buffer.
  const std::uint64_t id = ++count_;

 private:
  static inline std::atomic<std::uint64_t> count_ = 0;
};

/// A function of a module, with arguments that stay until they are set again. Used by one thread at a time.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// The buffer must outlive the launches that use it.
  virtual void set_buffer(size_t index, const Buffer& buffer) = 0;
  virtual void set_value(size_t index, std::string_view bytes) = 0;
};

/// What a user's kernel is checked against.
struct KernelSignature {
  struct Argument {
    bool is_buffer = false;
    /// As "half" for a pointer to half4. Empty if the driver does not say.
    std::string pointee;
  };

  std::vector<Argument> arguments;
  int64_t largest_group = 0;
  /// The group that the source insists on, or zeros.
  std::array<int64_t, 3> required_group = {};
};

/// Source text that has been built. Any number of threads may use it.
class Module {
 public:
  virtual ~Module() = default;

  virtual std::unique_ptr<Kernel> make_kernel(const std::string& entry) const = 0;
  virtual std::vector<std::string> entries() const = 0;
  /// Nothing if it has no such kernel.
  virtual std::optional<KernelSignature> signature(const std::string& entry) const = 0;
  /// For Driver::load(). Empty if the driver gives none.
  virtual std::string binary() const = 0;
};

struct Source {
  std::string text;
  /// The user's own kernel comes with options for the compiler, and its module can tell the types of its arguments.
  std::optional<std::string> user_options = {};
};

/// Either a module, or why there is none.
struct Build {
  std::shared_ptr<const Module> module;
  bool has_bad_options = false;
  /// The API's own name for the failure, and the compiler's messages.
  std::string status = {};
  std::string log = {};
};

/// How many work-items there are along one to three axes.
struct WorkSizes {
  Ints global;
  /// Empty to leave the size of a group to the driver.
  Ints local;
};

/// Commands that run in the order in which they are given. Used by one thread at a time.
///
/// The host's memory must stay until finish() or abandon() has been called. Only a command that `is_watched` is
/// sure to be reported if it fails after it was queued, so the last one before finish() should be.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void launch(const Kernel& kernel, const WorkSizes& sizes, bool is_watched) = 0;
  virtual void upload(const void* from, const Buffer& to, int64_t offset, int64_t bytes, bool is_watched) = 0;
  virtual void download(const Buffer& from, int64_t offset, void* to, int64_t bytes, bool is_watched) = 0;
  /// Waits for all commands. A timed queue fills `seconds`, unless that is empty, with the time of each watched one.
  virtual void finish(std::span<double> seconds) = 0;
  /// The same after a failure, which it adds nothing to.
  virtual void abandon() noexcept = 0;
};

/// An open device. Any number of threads may use it.
class Driver {
 public:
  virtual ~Driver() = default;

  /// At least one byte. With `contents` it is a read-only copy of them. `action` completes "while ..." in an error.
  virtual std::unique_ptr<Buffer> allocate(int64_t bytes, const void* contents, std::string_view action) const = 0;
  virtual Build build(const Source& source) const = 0;
  /// From the binary of a module that was built from `source`. Null if the driver does not take it.
  virtual std::shared_ptr<const Module> load(const Source& source, std::string_view binary) const = 0;
  virtual std::unique_ptr<Queue> make_queue(bool is_timed) const = 0;
};

/// A device, as its driver describes it.
struct Hardware {
  enum class Kind : std::uint8_t { gpu, processor, simulator, other };

  Kind kind = Kind::other;
  std::string name;
  std::string platform;
  /// Everything besides its source that a built module depends on.
  std::string versions;
  /// Why brink cannot use it, if it cannot.
  std::string objection;

  int64_t compute_units = 1;
  int64_t memory_bytes = 0;
  int64_t largest_buffer_bytes = 0;
  /// Zero unless local memory is quicker than global memory.
  int64_t fast_local_bytes = 0;
  int64_t largest_group = 1;
  std::array<int64_t, 3> largest_group_sides = {1, 1, 1};
  int64_t vector_floats = 1;
  bool shares_host_memory = false;
  /// Whether quotients and square roots are correctly rounded in brink's own kernels.
  bool divides_exactly = false;
  bool has_int64 = false;

  std::function<std::unique_ptr<Driver>(const Hardware&)> open;

  /// Whether a work-item is a part of a processor's thread.
  bool runs_on_processor() const { return kind == Kind::processor || kind == Kind::simulator; }
};

/// At least one device, or else it throws Unsupported with what to install.
std::vector<Hardware> find_hardware();

}  // namespace brink::gpu
