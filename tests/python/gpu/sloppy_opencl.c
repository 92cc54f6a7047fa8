// Goes before a real driver, and makes its quotients and roots two units off, as OpenCL allows.
//   SLOPPY_ALWAYS=1   does not offer -cl-fp32-correctly-rounded-divide-sqrt; otherwise that option is honoured
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* ids, cl_uint* count) {
  return REAL(clGetPlatformIDs)(room, ids, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info which, size_t room, void* target, size_t* needed) {
  const cl_int status = REAL(clGetDeviceInfo)(device, which, room, target, needed);
  if (which == CL_DEVICE_SINGLE_FP_CONFIG && target && getenv("SLOPPY_ALWAYS"))
    *(cl_device_fp_config*)target &= ~(cl_device_fp_config)CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  return status;
}

static void replace(char* source, const char* text, const char* of_same_length) {
  char* place = strstr(source, text);
  if (!place) abort();
  memcpy(place, of_same_length, strlen(text));
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* sizes,
                                     cl_int* status) {
  char* source = strndup(texts[0], sizes[0]);
  replace(source, "return a / b;", "return a/b*E;");
  replace(source, "rough = a / b;", "rough = a/b*E;");
  replace(source, "rough = sqrt(x);", "rough=sqrt(x)*E;");
  const cl_program program = REAL(clCreateProgramWithSource)(context, count, (const char**)&source, sizes, status);
  free(source);
  return program;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* ids, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
  char all[512];
  snprintf(all, sizeof all, "%s -DE=%s", options, strstr(options, "correctly-rounded") ? "1.0f" : "0x1.fffffcp-1f");
  return REAL(clBuildProgram)(program, count, ids, all, notify, data);
}
