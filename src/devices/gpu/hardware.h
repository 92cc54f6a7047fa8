#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/integers.h"
#include "devices/gpu/drivers/opencl/api.h"

namespace brink::gpu {

/// An OpenCL device, as its driver describes it.
struct Hardware {
  cl_platform_id platform_id = nullptr;
  cl_device_id id = nullptr;
  cl_device_type type = 0;
  std::string name;
  std::string platform;
  /// Everything that a built program depends on.
  std::string driver;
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
  bool divides_exactly = false;
  bool has_int64 = false;

  /// Simulators claim to be everything at once.
  bool is_gpu() const { return (type & CL_DEVICE_TYPE_GPU) != 0 && !is_processor(); }
  bool is_processor() const { return (type & CL_DEVICE_TYPE_CPU) != 0; }
};

/// Every device of every driver, the best first: usable ones, and among them GPUs with memory of their own, other GPUs,
/// and the rest. Throws Unsupported, with what to install, if there is none.
const std::vector<Hardware>& all_hardware();

/// The one that `choice` names by its place in all_hardware() or by a part of its name; without a choice, the best.
const Hardware& choose_hardware(const std::optional<std::string>& choice);

/// Its name and driver, and what it is if not a GPU.
std::string describe(const Hardware& hardware);

}  // namespace brink::gpu
