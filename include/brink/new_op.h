#pragma once

#include "brink/model.h"

namespace brink {

struct OperatorProjectOptions {
  /// It must be new or empty. By default, one named after the operator.
  std::string folder = {};
  /// The brink that the project's test runs, unless BRINK names another.
  std::string tool = "brink";
};

/// Writes a project that builds an extension for one operator, as it appears in `model`: skeletons in C++ and OpenCL,
/// and a test. `op` is the operator's type, or the name of a node. Returns the files, the Makefile first.
std::vector<std::string> write_operator_project(const Model& model, std::string_view op,
                                                const OperatorProjectOptions& options = {});

}  // namespace brink
