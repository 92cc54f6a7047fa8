#pragma once

#include <string_view>

namespace brink::formats {

struct Framework {
  /// As messages, stored pieces and framework_process.py have it.
  std::string_view name;
  /// What pip installs.
  std::string_view package;
  /// The format that it runs, as Model::format() has it.
  std::string_view format;
};

inline constexpr Framework kTensorFlow{"TensorFlow", "tensorflow", "TensorFlow"};
inline constexpr Framework kOnnxRuntime{"ONNX Runtime", "onnxruntime", "ONNX"};
inline constexpr Framework kLiteRt{"LiteRT", "ai-edge-litert", "TFLite"};

/// Null if there is none, as in find_framework(&Framework::format, "OpenVINO IR").
inline const Framework* find_framework(std::string_view Framework::* key, std::string_view value) {
  for (const Framework* framework : {&kTensorFlow, &kOnnxRuntime, &kLiteRt}) {
    if (framework->*key == value) return framework;
  }
  return nullptr;
}

}  // namespace brink::formats
