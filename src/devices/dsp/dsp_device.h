#pragma once

#include "brink/devices.h"
#include "compile/device.h"
#include "compile/device_options.h"

namespace brink {

inline constexpr const char* kDspName = "DSP_SIM";
inline constexpr const char* kDspDisclaimer =
    "DSP_SIM imitates the precision and limits of a TIDL-like DSP; it is not bit-exact with one, and its times say "
    "nothing about one";

/// Imitates the precision and the operator limits of an integer-only DSP, on the processor's own integer kernels.
std::unique_ptr<Device> make_dsp_device(const DeviceOptions& options);

std::string describe_dsp();
std::vector<DeviceSetting> dsp_settings();

}  // namespace brink
