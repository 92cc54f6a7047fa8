#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "brink/request.h"
#include "brink/samples.h"
#include "brink/tensor_info.h"

namespace brink {

struct CompileOptions {
  /// How many threads one inference may use. 0 means one for each usable core.
  int threads = 0;
  /// Times every step, for Request::counters().
  bool counters = false;
  /// For the devices, by the keys that available_devices() lists, in any letter case. A key that none of the chosen
  /// devices takes is refused.
  std::map<std::string, std::string> settings = {};
  /// Source node to device: which of HETERO's devices must run it. In a name, * stands for any text; where several
  /// names match a node, its own comes first, and then the longest.
  std::map<std::string, std::string> affinity = {};
  /// For a device that has to quantise the model. It is refused if none of the chosen devices takes it.
  Samples calibration = {};
  /// The most that a growing state may hold along its axis. An inference that would pass it is refused.
  std::optional<std::int64_t> max_state_length = {};
  /// What each new request starts with, as by Request::set_seed().
  std::optional<std::uint64_t> seed = {};
};

/// A model made ready for one device. Any number of threads may use it at once, and copies share it.
class CompiledModel {
 public:
  /// The device's name, as available_devices() spells it.
  const std::string& device() const;
  /// What the devices want the user to know, a line each, such as that one is emulated or computes in other types.
  const std::vector<std::string>& notices() const;
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::vector<TensorInfo>& states() const;

  /// A request costs its state and activations, never a copy of the weights. It keeps the compiled model alive.
  Request create_request() const;

 private:
  friend class Model;
  friend class Request;
  friend struct CompiledModelAccess;
  struct Impl;
  explicit CompiledModel(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace brink
