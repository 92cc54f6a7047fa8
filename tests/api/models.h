#pragma once

#include <unistd.h>

#include "api/model_access.h"
#include "brink/brink.h"
#include "support/sample_graphs.h"

namespace brink::testing {

inline constexpr auto kInvalid = Error::Kind::invalid_argument;

inline Model model_of(Graph graph) { return ModelAccess::from_graph(std::move(graph), "sample.onnx", "ONNX"); }

/// Sets the inputs in order, infers, and returns the first output.
inline Tensor run(Request& request, const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) request.set_input(i, inputs[i]);
  request.infer();
  return request.output(0);
}

/// A path that no other run of the tests uses.
inline std::string scratch_path(const std::string& name) {
  return ::testing::TempDir() + "brink-" + std::to_string(getpid()) + "-" + name;
}

class OnEachDevice : public ::testing::TestWithParam<const char*> {
 protected:
  static Request request_for(Graph graph, const CompileOptions& options = {.threads = 1}) {
    return model_of(std::move(graph)).compile(GetParam(), options).create_request();
  }
};

inline const auto kEachDevice = ::testing::Values("CPU", "REFERENCE");

}  // namespace brink::testing
