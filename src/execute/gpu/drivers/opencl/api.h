#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>

namespace brink::gpu::opencl {

#define BRINK_OPENCL_FUNCTIONS(X) \
  X(GetPlatformIDs)               \
  X(GetPlatformInfo)              \
  X(GetDeviceIDs)                 \
  X(GetDeviceInfo)                \
  X(CreateContext)                \
  X(CreateCommandQueue)           \
  X(ReleaseCommandQueue)          \
  X(CreateBuffer)                 \
  X(ReleaseMemObject)             \
  X(CreateProgramWithSource)      \
  X(CreateProgramWithBinary)      \
  X(BuildProgram)                 \
  X(GetProgramInfo)               \
  X(GetProgramBuildInfo)          \
  X(ReleaseProgram)               \
  X(CreateKernel)                 \
  X(GetKernelInfo)                \
  X(GetKernelArgInfo)             \
  X(GetKernelWorkGroupInfo)       \
  X(SetKernelArg)                 \
  X(ReleaseKernel)                \
  X(EnqueueWriteBuffer)           \
  X(EnqueueReadBuffer)            \
  X(EnqueueNDRangeKernel)         \
  X(Finish)                       \
  X(WaitForEvents)                \
  X(GetEventProfilingInfo)        \
  X(ReleaseEvent)

/// OpenCL's functions, without their prefix.
struct Api {
#define BRINK_DECLARE(name) decltype(&cl##name) name = nullptr;
  BRINK_OPENCL_FUNCTIONS(BRINK_DECLARE)
#undef BRINK_DECLARE
};

/// Opens the ICD loader on the first call. Throws Unsupported, with what to install, if there is none.
const Api& cl();

/// "CL_OUT_OF_RESOURCES" and so on.
std::string status_name(cl_int status);
/// Throws unless `status` is CL_SUCCESS. `action` completes "while ...".
void check(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_command_queue queue) const { cl().ReleaseCommandQueue(queue); }
  void operator()(cl_mem memory) const { cl().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { cl().ReleaseProgram(program); }
  void operator()(cl_kernel kernel) const { cl().ReleaseKernel(kernel); }
  void operator()(cl_event event) const { cl().ReleaseEvent(event); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// What one of OpenCL's queries gives as text, or nothing if it fails.
template <class Query, class... Arguments>
std::string queried_text(Query query, Arguments... arguments) {
  std::size_t size = 0;
  if (query(arguments..., 0, nullptr, &size) != CL_SUCCESS) return "";
  std::string text(size, '\0');
  if (query(arguments..., size, text.data(), nullptr) != CL_SUCCESS) return "";
  return text.substr(0, text.find('\0'));
}

/// The same for a number, or zero.
template <class T, class Query, class... Arguments>
T queried(Query query, Arguments... arguments) {
  T value{};
  return query(arguments..., sizeof value, &value, nullptr) == CL_SUCCESS ? value : T{};
}

}  // namespace brink::gpu::opencl
