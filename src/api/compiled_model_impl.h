#pragma once

#include "api/placement/device_choice.h"
#include "api/ports.h"
#include "brink/compiled_model.h"
#include "execute/counters/source_flow.h"
#include "execute/state_store.h"

namespace brink {

struct CompiledModel::Impl {
  std::string path;
  std::string device_name;
  Ports ports;
  std::vector<StateSpec> states;
  /// Nothing unless counters were asked for.
  std::optional<SourceFlow> source_flow = {};
  std::vector<std::string> notices = {};
  std::optional<std::uint64_t> seed = {};
  DeviceSet devices = {};
  std::unique_ptr<Executable> executable = {};
};

}  // namespace brink
