// Stands in for libOpenCL.so.1, and runs nothing. It has a processor, an old GPU, a built-in GPU and a card.
//   MOCK_FAIL="clBuildProgram -11"   makes that call fail with that status
//   MOCK_MEMORY=BYTES                is the memory of each device
//   MOCK_ONLY=N                      leaves only device N; -1 leaves none
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct _cl_device_id {
  const char* name;
  cl_device_type type;
  cl_bool shares_memory;
  const char* language;
  const char* profile;
};
static struct _cl_device_id devices[] = {
    {"Mock processor", CL_DEVICE_TYPE_CPU, CL_TRUE, "OpenCL C 1.2", "FULL_PROFILE"},
    {"Mock antique", CL_DEVICE_TYPE_GPU, CL_FALSE, "OpenCL C 1.1", "FULL_PROFILE"},
    {"Mock built-in", CL_DEVICE_TYPE_GPU, CL_TRUE, "OpenCL C 1.2", "EMBEDDED_PROFILE"},
    {"Mock card", CL_DEVICE_TYPE_GPU, CL_FALSE, "OpenCL C 3.0", "FULL_PROFILE"},
};

static cl_int status_of(const char* call) {
  const char* failure = getenv("MOCK_FAIL");
  const size_t length = strlen(call);
  return failure && strncmp(failure, call, length) == 0 && failure[length] == ' ' ? atoi(failure + length) : CL_SUCCESS;
}

static void* object_of(const char* call, cl_int* status) {
  if (status) *status = status_of(call);
  return status_of(call) == CL_SUCCESS ? devices : NULL;
}

static cl_int answer(const void* value, size_t size, size_t room, void* target, size_t* needed) {
  if (needed) *needed = size;
  if (target && room < size) return CL_INVALID_VALUE;
  if (target) memcpy(target, value, size);
  return CL_SUCCESS;
}
#define REPLY size_t room, void *target, size_t *needed
#define TEXT(text) answer(text, strlen(text) + 1, room, target, needed)
#define NUMBERS(type, ...) answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, target, needed)
#define WAITS cl_uint wait_count, const cl_event *waits, cl_event *event
#define QUEUED (event && (*event = (cl_event)devices), status_of(__func__))

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* ids, cl_uint* count) {
  if (ids) *ids = (cl_platform_id)devices;
  if (count) *count = 1;
  return CL_SUCCESS;
}
cl_int clGetPlatformInfo(cl_platform_id id, cl_platform_info which, REPLY) { return TEXT("Mock"); }

cl_int clGetDeviceIDs(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id* ids, cl_uint* count) {
  const char* only = getenv("MOCK_ONLY");
  if (only && atoi(only) < 0) return CL_DEVICE_NOT_FOUND;
  if (count) *count = only ? 1 : sizeof devices / sizeof *devices;
  for (cl_uint i = 0; i < room; ++i) ids[i] = &devices[only ? atoi(only) : i];
  return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info which, REPLY) {
  const cl_ulong memory = getenv("MOCK_MEMORY") ? atol(getenv("MOCK_MEMORY")) : 1 << 30;
  switch (which) {
    case CL_DEVICE_NAME:
      return TEXT(device->name);
    case CL_DEVICE_PROFILE:
      return TEXT(device->profile);
    case CL_DEVICE_OPENCL_C_VERSION:
      return TEXT(device->language);
    case CL_DEVICE_TYPE:
      return NUMBERS(cl_device_type, device->type);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
      return NUMBERS(cl_bool, device->shares_memory);
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
      return NUMBERS(cl_bool, CL_TRUE);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
      return NUMBERS(cl_uint, 8);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
      return NUMBERS(cl_ulong, memory);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return NUMBERS(cl_ulong, memory / 4);
    case CL_DEVICE_LOCAL_MEM_TYPE:
      return NUMBERS(cl_uint, device->shares_memory ? CL_GLOBAL : CL_LOCAL);
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return NUMBERS(cl_ulong, 32768);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return NUMBERS(size_t, 256);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return NUMBERS(size_t, 256, 256, 64);
    default:
      return CL_INVALID_VALUE;
  }
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count, const cl_device_id* ids,
                           void (*notify)(const char*, const void*, size_t, void*), void* data, cl_int* status) {
  return object_of(__func__, status);
}
cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id, cl_command_queue_properties properties,
                                      cl_int* status) {
  if (properties & CL_QUEUE_PROFILING_ENABLE) fputs("mock: a timed queue\n", stderr);
  return object_of(__func__, status);
}
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* contents, cl_int* status) {
  return object_of(__func__, status);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* sizes,
                                     cl_int* status) {
  fputs("mock: from source\n", stderr);
  return object_of(__func__, status);
}
cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* ids, const size_t* sizes,
                                     const unsigned char** binaries, cl_int* statuses, cl_int* status) {
  if (*sizes != 6 || memcmp(*binaries, "binary", 6) != 0) abort();
  return object_of(__func__, status);
}
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* ids, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
  return status_of(__func__);
}
cl_int clGetProgramInfo(cl_program program, cl_program_info which, REPLY) {
  if (which == CL_PROGRAM_BINARY_SIZES) return NUMBERS(size_t, 6);
  return answer("binary", 6, 6, *(char**)target, NULL);
}
cl_int clGetProgramBuildInfo(cl_program program, cl_device_id id, cl_program_build_info which, REPLY) {
  return TEXT("error: the mock has run out of registers\n");
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) { return object_of(__func__, status); }
cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info which, REPLY) { return CL_INVALID_VALUE; }
cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint index, cl_kernel_arg_info which, REPLY) { return CL_INVALID_VALUE; }
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info which, REPLY) {
  return CL_INVALID_VALUE;
}
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) { return status_of(__func__); }

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void* source, WAITS) {
  return QUEUED;
}
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                           void* target, WAITS) {
  return QUEUED;
}
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                              const size_t* global, const size_t* local, WAITS) {
  return QUEUED;
}
cl_int clFinish(cl_command_queue queue) { return status_of(__func__); }
cl_int clWaitForEvents(cl_uint count, const cl_event* events) { return status_of(__func__); }

/// Every command takes 7 microseconds.
cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info which, REPLY) {
  return NUMBERS(cl_ulong, which == CL_PROFILING_COMMAND_END ? 8000 : which == CL_PROFILING_COMMAND_START ? 1000 : 1);
}

cl_int clReleaseCommandQueue(cl_command_queue queue) { return CL_SUCCESS; }
cl_int clReleaseMemObject(cl_mem buffer) { return CL_SUCCESS; }
cl_int clReleaseProgram(cl_program program) { return CL_SUCCESS; }
cl_int clReleaseKernel(cl_kernel kernel) { return CL_SUCCESS; }
cl_int clReleaseEvent(cl_event event) { return CL_SUCCESS; }
