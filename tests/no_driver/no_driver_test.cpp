#include "devices/gpu/gpu_device.h"
#include "support/tensors.h"

namespace brink::testing {
namespace {

TEST(NoDriver, TheGpuSaysWhatToInstall) {
  EXPECT_TRUE(refuses([] { make_gpu_device({}); }, Error::Kind::unsupported, "opencl-c-headers"));
  EXPECT_TRUE(refuses([] { describe_gpu(); }, Error::Kind::unsupported, "-DBRINK_OPENCL=ON"));
}

TEST(NoDriver, TheGpuStillSaysWhatItWouldDo) {
  const auto gpu = make_gpu_device({.is_query = true, .settings = {{"GPU_PRECISION", "f16"}}});
  EXPECT_EQ(gpu->precision_for(ElementType::f32), ElementType::f16);
}

}  // namespace
}  // namespace brink::testing
