#include "api/placement/absent_device.h"

#include <algorithm>
#include <initializer_list>

#include "base/errors.h"

namespace brink {

void refuse_device(std::string_view name, std::span<const std::string> devices) {
  name = trim(name);
  // OpenVINO tells sticks apart as in MYRIAD.1.2-ma2480, and gives lists as in MULTI:CPU,GPU.
  const std::string family = lower_case(name.substr(0, name.find_first_of(".:(")));
  const auto is_one_of = [&](std::initializer_list<std::string_view> words) {
    return std::find(words.begin(), words.end(), family) != words.end();
  };
  if (is_one_of({"myriad", "hddl", "vpu"})) {
    throw Unsupported(
        "brink has no driver for {}\n"
        "  hint: {} imitates its FP16 arithmetic and its list of operators, and {} its fallback\n"
        "  hint: to run on the hardware, export IR with {} and load that in OpenVINO 2022.3, its last release for "
        "MYRIAD",
        name, Remedy{Remedy::device, {"VPU_SIM"}}, Remedy{Remedy::device, {"HETERO:VPU_SIM,CPU"}},
        Remedy{Remedy::save_as_fp16, {"model.xml", "openvino-2022.3"}});
  }
  if (is_one_of({"tidl", "c7x", "dsp"})) {
    throw Unsupported("brink has no driver for {}\n  hint: {} imitates an integer-only DSP", name,
                      Remedy{Remedy::device, {"DSP_SIM"}});
  }
  if (is_one_of({"npu", "gna", "fpga"})) {
    throw Unsupported(
        "brink has no driver for {}\n  hint: export IR with {} and load that in OpenVINO, or give a device plugin with "
        "{}",
        name, Remedy{Remedy::save, {"model.xml"}}, Remedy::plugin);
  }
  const Hint hint = family == "hetero" ? Hint("HETERO cannot be one of its own devices")
                    : is_one_of({"auto", "multi"}) || name.find(',') != std::string_view::npos
                        ? Hint("HETERO:A,B puts each node on the first of A and B that can run it")
                        : Hint("{} says what each is, and {} adds a vendor's", Remedy::list_devices, Remedy::plugin);
  throw InvalidArgument("there is no device '{}'; the devices are {}\n  hint: {}", name, quoted_list(devices, 32),
                        hint);
}

}  // namespace brink
