#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace brink {

/// An option or a call that a message points to as the way out.
struct Remedy {
  /// Each with the values that it may have.
  enum class Kind : unsigned char {
    input_shape,      ///< An input and its sizes, as "1,128".
    inputs,           ///< The tensors to start from.
    outputs,          ///< The tensors to end with.
    freeze,           ///< An input, the constant to make of it, and perhaps its type.
    signature,        ///< Its name.
    tags,             ///< Those of one graph in a SavedModel.
    layout,           ///< The model's layout, and perhaps the input that has it.
    caller_layout,    ///< The caller's layout, and the model's.
    mean,             ///< What is subtracted from an input.
    scale,            ///< What an input is divided by.
    state,            ///< Pairs of tensors that keep state.
    stream,           ///< The streaming form of the model.
    chunk,            ///< The frames in one step.
    window,           ///< A node, and the frames that it slides over.
    length,           ///< The frames in the whole stream.
    device,           ///< Its name.
    setting,          ///< A device's key, and its value.
    affinity,         ///< The device of each node.
    plugin,           ///< A device's library.
    calibration,      ///< Samples to quantise by.
    counters,         ///< The time of each step.
    extension,        ///< A library of operators.
    gpu_layers,       ///< A SimpleGPU file.
    new_operator,     ///< The model, and the operator to start a project for.
    project_folder,   ///< Where that project goes.
    offload,          ///< The nodes to hand to the model's own framework.
    offload_python,   ///< The Python that has the framework.
    offload_timeout,  ///< The seconds that it may take.
    save,             ///< The file to write.
    save_as_fp16,     ///< The file to write, with f16 weights.
    save_target,      ///< The release of OpenVINO to write for.
    save_opset,       ///< The opset of ONNX to write in.
    input_data,       ///< The tensors of an inference.
    load_state,       ///< A saved state.
    check_data,       ///< The tensors that a check runs on.
    mapping,          ///< The names that pair the two sides of a check.
    list_devices,     ///< Look at the devices.
    list_operators,   ///< Look at the model's operators.
    list_ports,       ///< Look at its inputs and outputs.
    list_placement,   ///< Look at its nodes, and where each runs.
    list_precision,   ///< Look at its layers, and what each computes in.
  };
  using enum Kind;

  Kind kind;
  /// Empty if the message suggests none. A word in capitals, such as FRAMES, stands for what only the caller knows.
  std::vector<std::string> values = {};

  bool operator==(const Remedy&) const = default;
};

/// As messages name it: "ReadOptions::outputs", for example.
std::string to_string(const Remedy& remedy);
std::string to_string(Remedy::Kind kind);

/// What brink throws. what() names the file, the node or option, the cause and, where there is one, the way out.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    invalid_model,     ///< The model is damaged or contradicts itself.
    unsupported,       ///< The model is valid, but uses something that brink or the device lacks.
    invalid_argument,  ///< An input, option or name given by the caller is wrong.
    io,                ///< A file could not be read or written.
    internal,          ///< A bug in brink.
    cancelled,         ///< Request::cancel() stopped the inference.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Error(Kind kind, const std::string& message, std::span<const Remedy> remedies);

  Kind kind() const { return kind_; }
  /// The options and calls that what() points to, each once.
  std::span<const Remedy> remedies() const { return remedies_ ? *remedies_ : std::span<const Remedy>(); }

 private:
  Kind kind_;
  /// Shared, so that copying an error cannot throw.
  std::shared_ptr<const std::vector<Remedy>> remedies_;
};

}  // namespace brink
