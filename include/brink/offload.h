#pragma once

#include <string>
#include <vector>

namespace brink {

/// Hands nodes to the framework that the model came from: TensorFlow, ONNX Runtime or LiteRT, in a Python process.
struct OffloadOptions {
  /// Each entry chooses nodes:
  ///   "auto"         those that brink cannot run
  ///   "Unique"       those of that operator type, if the model has any
  ///   "decode/.*"    otherwise those whose names start with a match of that regular expression, or fit those wildcards
  ///   "op:Conv"      those whose type starts with a match of the regular expression
  ///   "name:Conv"    those whose name does
  /// Any entry also allows the pieces that a converted model holds. With none, no framework is ever started.
  std::vector<std::string> nodes = {};
  /// The Python that has the framework, or the folder of its environment. If empty, the python3 on PATH.
  std::string python = {};
  /// A framework that takes longer to start, or over one piece, is stopped.
  double timeout_seconds = 300;
};

/// Neighbouring nodes that a framework runs in one call.
struct OffloadedPiece {
  struct Node {
    std::string name;
    std::string op;
  };

  /// "TensorFlow", "ONNX Runtime" or "LiteRT".
  std::string framework;
  /// As the model that they came from has them.
  std::vector<Node> nodes;
};

}  // namespace brink
