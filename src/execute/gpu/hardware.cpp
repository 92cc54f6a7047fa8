#include "execute/gpu/hardware.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::gpu {
namespace {

std::vector<Hardware> ranked_hardware() {
  std::vector<Hardware> found = find_hardware();
  const auto rank = [](const Hardware& hardware) {
    return !hardware.objection.empty()            ? 4
           : hardware.kind == Hardware::Kind::gpu ? (hardware.shares_host_memory ? 1 : 0)
           : hardware.runs_on_processor()         ? 3
                                                  : 2;
  };
  std::stable_sort(found.begin(), found.end(), [&](const Hardware& a, const Hardware& b) { return rank(a) < rank(b); });
  return found;
}

const Hardware& named_hardware(const std::string& choice) {
  const std::vector<Hardware>& all = all_hardware();
  const auto index = parse_integer(choice);
  if (index && *index >= 0 && *index < std::ssize(all)) return all[*index];
  // A small number is a wrong place, but 4090 may be part of a name.
  const bool is_place = index && *index < 100;
  std::string list;
  for (const Hardware& hardware : all) {
    const std::string text = lower_case(hardware.name + " " + hardware.platform);
    if (!is_place && text.find(lower_case(trim(choice))) != std::string::npos) return hardware;
    list += format("\n  {}: {}", &hardware - all.data(), describe(hardware));
  }
  throw InvalidArgument("there is no OpenCL device '{}'; for GPU.N and the setting GPU_DEVICE there are:{}", choice,
                        list);
}

}  // namespace

const std::vector<Hardware>& all_hardware() {
  // Never destroyed: a model may outlive the other statics.
  static const auto* const all = new std::vector<Hardware>(ranked_hardware());
  return *all;
}

const Hardware& choose_hardware(const std::optional<std::string>& choice) {
  const Hardware& hardware = choice ? named_hardware(*choice) : all_hardware().front();
  if (!hardware.objection.empty()) {
    throw Unsupported("the OpenCL device '{}' cannot be used: {}\n  hint: install a newer driver, or use {}",
                      hardware.name, hardware.objection, on_the_cpu());
  }
  return hardware;
}

std::string describe(const Hardware& hardware) {
  using enum Hardware::Kind;
  const char* const caveat = hardware.kind == gpu         ? ""
                             : hardware.kind == simulator ? ", which is a simulator and not a GPU"
                             : hardware.kind == processor ? ", which is a CPU and not a GPU"
                                                          : ", which is not a GPU";
  return format("{} ({}){}", hardware.name, hardware.platform, caveat);
}

}  // namespace brink::gpu
