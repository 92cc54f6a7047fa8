#include "execute/gpu/drivers/opencl/api.h"

#include <dlfcn.h>

#include "base/errors.h"
#include "base/shared_library.h"
#include "execute/gpu/drivers/driver.h"

namespace brink::gpu::opencl {
namespace {

/// Tools such as Oclgrind and call tracers work by preloading their own OpenCL, so one that is there already wins.
std::string loader_name() {
  Dl_info info{};
  const void* present = dlsym(RTLD_DEFAULT, "clGetPlatformIDs");
  return present != nullptr && dladdr(present, &info) != 0 ? info.dli_fname : "libOpenCL.so.1";
}

Api load_api() {
  try {
    const SharedLibrary loader = SharedLibrary::search(loader_name());
    Api api;
#define BRINK_LOAD(name) api.name = loader.get<decltype(cl##name)>("cl" #name);
    BRINK_OPENCL_FUNCTIONS(BRINK_LOAD)
#undef BRINK_LOAD
    return api;
  } catch (const Error& error) {
    throw Unsupported(
        "the device GPU needs OpenCL 1.2: {}\n  hint: install the OpenCL loader (Debian: ocl-icd-libopencl1) and your "
        "GPU's OpenCL driver, or use {}",
        split(error.what(), '\n').front(), on_the_cpu());
  }
}

}  // namespace

const Api& cl() {
  static const Api api = load_api();
  return api;
}

std::string status_name(cl_int status) {
#define BRINK_NAME(name) \
  case name:             \
    return #name;
  switch (status) {
    BRINK_NAME(CL_DEVICE_NOT_AVAILABLE)
    BRINK_NAME(CL_COMPILER_NOT_AVAILABLE)
    BRINK_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    BRINK_NAME(CL_OUT_OF_RESOURCES)
    BRINK_NAME(CL_OUT_OF_HOST_MEMORY)
    BRINK_NAME(CL_BUILD_PROGRAM_FAILURE)
    BRINK_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    BRINK_NAME(CL_INVALID_VALUE)
    BRINK_NAME(CL_INVALID_COMMAND_QUEUE)
    BRINK_NAME(CL_INVALID_MEM_OBJECT)
    BRINK_NAME(CL_INVALID_BUILD_OPTIONS)
    BRINK_NAME(CL_INVALID_KERNEL_NAME)
    BRINK_NAME(CL_INVALID_ARG_VALUE)
    BRINK_NAME(CL_INVALID_ARG_SIZE)
    BRINK_NAME(CL_INVALID_KERNEL_ARGS)
    BRINK_NAME(CL_INVALID_WORK_GROUP_SIZE)
    BRINK_NAME(CL_INVALID_WORK_ITEM_SIZE)
    BRINK_NAME(CL_INVALID_GLOBAL_WORK_SIZE)
    BRINK_NAME(CL_INVALID_BUFFER_SIZE)
    default:
      return format("error {}", status);
  }
#undef BRINK_NAME
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  // Many drivers find memory for a buffer only when it is first used, so any call can be the one that runs out.
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
      status == CL_INVALID_BUFFER_SIZE) {
    throw Unsupported("the GPU ran out of memory while {} ({}){}", action, status_name(status), memory_hint());
  }
  if (status == CL_OUT_OF_RESOURCES) {
    throw Unsupported("the GPU ran out of memory or of another resource, or a kernel crashed, while {} ({}){}", action,
                      status_name(status), memory_hint());
  }
  throw Unsupported("the OpenCL driver failed while {} ({})\n  hint: update the driver, or use {}", action,
                    status_name(status), on_the_cpu());
}

}  // namespace brink::gpu::opencl
