// For a build without the headers of any GPU API.
#include "base/errors.h"
#include "execute/gpu/drivers/driver.h"

namespace brink::gpu {

std::vector<Hardware> find_hardware() {
  throw Unsupported(
      "the device GPU needs OpenCL, and this brink was built without it\n  hint: install OpenCL's headers (Debian: "
      "opencl-c-headers) and build again with -DBRINK_OPENCL=ON, or use {}",
      on_the_cpu());
}

}  // namespace brink::gpu
