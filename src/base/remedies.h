#pragma once

#include "base/errors.h"

// The words in which each front end knows a Remedy.
namespace brink {

enum class FrontEnd : std::uint8_t {
  cpp,
  tool,
  python,
  onnxruntime_drop_in,
  openvino_drop_in,
  openvino_cpp,
  inference_engine_cpp,
  onnxruntime_provider,
  litert_delegate,
};

/// Whose words all messages, reasons and notices have from now on; C++'s until then. Each front end links a copy of the
/// library of its own, and calls this once as it starts.
void set_front_end(FrontEnd front_end);
std::string in_words_of(FrontEnd front_end, const Remedy& remedy);

/// The enumerator's name.
std::string_view name_of(Remedy::Kind kind);
std::optional<Remedy::Kind> remedy_named(std::string_view name);

/// For the tool, a whole command such as "brink run model.onnx --offload auto". For the others, only the remedies.
Hint as_command(std::string_view command, std::string_view model, std::initializer_list<Remedy> remedies);

}  // namespace brink
