#include "formats/ir/target.h"

#include "base/errors.h"

namespace brink::formats::ir {

Target target_named(std::string_view name) {
  // The last with a driver for the Neural Compute Stick, and the last before IR version 11.
  constexpr Target kTargets[] = {{.release = "2022.3", .newest_opset = 10},
                                 {.release = "2021.4", .newest_opset = 7, .ir_version = 10, .takes_open_sizes = false}};
  if (name.empty()) return {};
  std::vector<std::string> names;
  for (const Target& target : kTargets) {
    if (names.emplace_back(format("openvino-{}", target.release)) == lower_case(name)) return target;
  }
  throw InvalidArgument("there is no target '{}'; the targets are {}\n  hint: leave {} out for today's OpenVINO", name,
                        quoted_list(names), Remedy::save_target);
}

}  // namespace brink::formats::ir
