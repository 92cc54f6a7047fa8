#pragma once

#include "execute/gpu/drivers/driver.h"
#include "execute/gpu/drivers/opencl/api.h"

namespace brink::gpu::opencl {

std::unique_ptr<Driver> open_driver(cl_platform_id platform, cl_device_id device, const Hardware& hardware);

}  // namespace brink::gpu::opencl
