#pragma once

#include "compile/device_options.h"
#include "execute/gpu/context.h"

namespace brink::gpu {

inline constexpr const char* kDeviceKey = "GPU_DEVICE";

/// One of brink's kernels, as a file of the folder `kernels` and what it is to be built with.
struct KernelVariant {
  /// The file's name, less ".cl".
  std::string name;
  /// As "ROWS=8 PANEL=64".
  std::string defines = {};
  /// The files that it builds on, besides common.cl.
  std::vector<const char*> headers = {};
  /// The function, if it is not named like the file.
  const char* entry = nullptr;
};

/// An OpenCL device, and how one model is to use it.
class Machine {
 public:
  /// Checks the settings, and opens the device.
  explicit Machine(const DeviceOptions& options);

  Context& context() const { return *context_; }
  const Hardware& hardware() const { return context_->hardware(); }
  const ProgramCache& cache() const { return cache_; }
  /// Throws Unsupported, with the compiler's messages, if it does not build.
  std::shared_ptr<const Module> module_of(const KernelVariant& kernel);

  /// Adds a line to notices(), unless it is there.
  void notify(std::string notice);
  std::vector<std::string> notices() const;

  /// How f32 tensors are stored.
  ElementType real = ElementType::f32;
  bool is_timed = false;
  /// Whether work-items cooperate through local memory, as they should on most GPUs.
  bool is_tiled = false;
  /// Whether a work-item is a processor's thread, which does best with long vectors.
  bool is_wide = false;
  /// Floats in one vector, and work-items in one group.
  int64_t width = 4;
  int64_t group = 1;

 private:
  Context* context_ = nullptr;
  ProgramCache cache_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Module>> modules_;
  std::vector<std::string> notices_;
};

/// How the settings have f32 tensors stored.
ElementType stored_type(const DeviceOptions& options);
/// Throws InvalidArgument for a setting with a bad value, without opening a device.
void check_settings(const DeviceOptions& options);

}  // namespace brink::gpu
