#pragma once

#include "brink/element_type.h"
#include "execute/gpu/context.h"
#include "execute/gpu/once_table.h"

namespace brink::gpu {

inline constexpr const char* kDeviceKey = "GPU_DEVICE";
inline constexpr const char* kKernelsKey = "GPU_KERNELS";

struct Settings {
  /// As choose_hardware() takes it.
  std::optional<std::string> device;
  ElementType real = ElementType::f32;
  /// Nothing leaves it to the hardware.
  std::optional<bool> is_tiled;
  /// Nothing for the default one.
  std::optional<std::string> cache_folder;
  bool is_timed = false;
};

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

/// A device, and how one model is to use it. Any number of threads may use it.
class Machine {
 public:
  /// Opens the device.
  explicit Machine(const Settings& settings);

  Context& context() const { return *context_; }
  const Hardware& hardware() const { return context_->hardware(); }
  const ProgramCache& cache() const { return cache_; }
  /// Throws Unsupported, with the compiler's messages, if it does not build.
  const std::shared_ptr<const Module>& module_of(const KernelVariant& kernel);

  /// Adds a line to notices(), unless it is there.
  void notify(const std::string& notice);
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
  std::shared_ptr<const Module> build(const KernelVariant& kernel) const;

  Context* context_ = nullptr;
  ProgramCache cache_;
  OnceTable<std::shared_ptr<const Module>> modules_;
  OnceTable<bool> is_notified_;
  mutable std::mutex mutex_;
  std::vector<std::string> notices_;
};

}  // namespace brink::gpu
