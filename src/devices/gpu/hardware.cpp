#include "devices/gpu/hardware.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::gpu {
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

Hardware examine(cl_platform_id platform, cl_device_id id) {
  Hardware hardware{platform, id, property<cl_device_type>(id, CL_DEVICE_TYPE), text_property(id, CL_DEVICE_NAME)};
  hardware.platform = trim(queried_text(cl().GetPlatformInfo, platform, CL_PLATFORM_NAME));
  hardware.driver = format("{}\n{}\n{}\n{}\n{}", hardware.name, hardware.platform,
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
  return hardware;
}

std::vector<Hardware> find_hardware() {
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
        "intel-opencl-icd, nvidia-opencl-icd or mesa-opencl-icd; pocl-opencl-icd runs on the processor), or use -d "
        "CPU");
  }
  if (found.empty()) {
    throw Unsupported(
        "the device GPU needs an OpenCL device, and the drivers find none\n  hint: check that you may open the GPU "
        "(on Linux, the group 'render' or 'video'), or use -d CPU");
  }
  const auto rank = [](const Hardware& hardware) {
    return !hardware.objection.empty() ? 4
           : hardware.is_gpu()         ? (hardware.shares_host_memory ? 1 : 0)
           : hardware.is_processor()   ? 3
                                       : 2;
  };
  std::stable_sort(found.begin(), found.end(), [&](const Hardware& a, const Hardware& b) { return rank(a) < rank(b); });
  return found;
}

const Hardware& named_hardware(const std::string& choice) {
  const std::vector<Hardware>& all = all_hardware();
  const auto index = parse_integer(choice);
  if (index && *index >= 0 && *index < std::ssize(all)) return all[*index];
  // A small number is a wrong place, but 4090 may be part of a name.
  const bool is_place = index && *index < 100;
  std::string list;
  for (const Hardware& hardware : all) {
    const std::string text = lower_case(hardware.name + " " + hardware.platform);
    if (!is_place && text.find(lower_case(trim(choice))) != std::string::npos) return hardware;
    list += format("\n  {}: {}", &hardware - all.data(), describe(hardware));
  }
  throw InvalidArgument("there is no OpenCL device '{}'; for GPU.N and the setting GPU_DEVICE there are:{}", choice,
                        list);
}

}  // namespace

const std::vector<Hardware>& all_hardware() {
  // Never destroyed: a model may outlive the other statics.
  static const auto* const all = new std::vector<Hardware>(find_hardware());
  return *all;
}

const Hardware& choose_hardware(const std::optional<std::string>& choice) {
  const Hardware& hardware = choice ? named_hardware(*choice) : all_hardware().front();
  if (!hardware.objection.empty()) {
    throw Unsupported("the OpenCL device '{}' cannot be used: {}\n  hint: install a newer driver, or use -d CPU",
                      hardware.name, hardware.objection);
  }
  return hardware;
}

std::string describe(const Hardware& hardware) {
  const bool is_simulator = hardware.is_processor() && (hardware.type & CL_DEVICE_TYPE_GPU) != 0;
  const char* const caveat = hardware.is_gpu()         ? ""
                             : is_simulator            ? ", which is a simulator and not a GPU"
                             : hardware.is_processor() ? ", which is a CPU and not a GPU"
                                                       : ", which is not a GPU";
  return format("{} ({}){}", hardware.name, hardware.platform, caveat);
}

}  // namespace brink::gpu
