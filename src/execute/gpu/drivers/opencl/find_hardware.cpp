#include <algorithm>

#include "base/errors.h"
#include "execute/gpu/drivers/opencl/opencl_driver.h"

namespace brink::gpu {
namespace opencl {
namespace {

template <class Id, class Query, class... Arguments>
std::vector<Id> listed(Query query, Arguments... arguments) {
  cl_uint count = 0;
  if (query(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  return query(arguments..., count, ids.data(), nullptr) == CL_SUCCESS ? ids : std::vector<Id>();
}

template <class T>
T property(cl_device_id id, cl_device_info which) {
  return queried<T>(cl().GetDeviceInfo, id, which);
}

std::string text_property(cl_device_id id, cl_device_info which) {
  return std::string(trim(queried_text(cl().GetDeviceInfo, id, which)));
}

std::string objection_to(cl_device_id id) {
  if (property<cl_bool>(id, CL_DEVICE_AVAILABLE) == CL_FALSE) return "it is not available";
  if (property<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "its driver has no compiler";
  const std::string language = text_property(id, CL_DEVICE_OPENCL_C_VERSION);
  if (language.starts_with("OpenCL C 1.0") || language.starts_with("OpenCL C 1.1")) {
    return format("it has {}, and brink needs 1.2", language);
  }
  return "";
}

Hardware::Kind kind_of(cl_device_type type) {
  using enum Hardware::Kind;
  const bool is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
  // Simulators claim to be everything at once.
  if ((type & CL_DEVICE_TYPE_CPU) != 0) return is_gpu ? simulator : processor;
  return is_gpu ? gpu : other;
}

Hardware examine(cl_platform_id platform, cl_device_id id) {
  Hardware hardware{kind_of(property<cl_device_type>(id, CL_DEVICE_TYPE)), text_property(id, CL_DEVICE_NAME)};
  hardware.platform = trim(queried_text(cl().GetPlatformInfo, platform, CL_PLATFORM_NAME));
  hardware.versions = format("{}\n{}\n{}\n{}\n{}", hardware.name, hardware.platform,
                             queried_text(cl().GetPlatformInfo, platform, CL_PLATFORM_VERSION),
                             text_property(id, CL_DEVICE_VERSION), text_property(id, CL_DRIVER_VERSION));
  hardware.objection = objection_to(id);

  const auto bytes = [&](cl_device_info which) { return static_cast<int64_t>(property<cl_ulong>(id, which)); };
  hardware.compute_units = property<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  hardware.memory_bytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE);
  hardware.largest_buffer_bytes = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  if (property<cl_device_local_mem_type>(id, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL) {
    hardware.fast_local_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE);
  }
  hardware.largest_group = static_cast<int64_t>(property<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE));
  const auto sides = property<std::array<size_t, 16>>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  std::copy_n(sides.begin(), 3, hardware.largest_group_sides.begin());
  hardware.vector_floats = property<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  hardware.shares_host_memory = property<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE;
  hardware.divides_exactly =
      (property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  hardware.has_int64 = text_property(id, CL_DEVICE_PROFILE) != "EMBEDDED_PROFILE" ||
                       text_property(id, CL_DEVICE_EXTENSIONS).find("cles_khr_int64") != std::string::npos;
  hardware.open = [platform, id](const Hardware& self) { return open_driver(platform, id, self); };
  return hardware;
}

}  // namespace
}  // namespace opencl

std::vector<Hardware> find_hardware() {
  using namespace opencl;
  std::vector<Hardware> found;
  const auto platforms = listed<cl_platform_id>(cl().GetPlatformIDs);
  for (const cl_platform_id platform : platforms) {
    for (const cl_device_id id : listed<cl_device_id>(cl().GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      found.push_back(examine(platform, id));
    }
  }
  if (platforms.empty()) {
    throw Unsupported(
        "the device GPU needs an OpenCL driver, and none is installed\n  hint: install your GPU's (Debian: "
        "intel-opencl-icd, nvidia-opencl-icd or mesa-opencl-icd; pocl-opencl-icd runs on the processor), or use {}",
        on_the_cpu());
  }
  if (found.empty()) {
    throw Unsupported(
        "the device GPU needs an OpenCL device, and the drivers find none\n  hint: check that you may open the GPU "
        "(on Linux, the group 'render' or 'video'), or use {}",
        on_the_cpu());
  }
  return found;
}

}  // namespace brink::gpu
