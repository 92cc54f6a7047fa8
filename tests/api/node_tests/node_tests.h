#pragma once

#include <filesystem>
#include <vector>

#include "brink/brink.h"

namespace brink::testing {

/// The folder of each node test that the onnx package of the python3 on PATH generates, in order. Throws if it cannot.
const std::vector<std::filesystem::path>& onnx_node_tests();

/// One of a test's tensors, such as ("input", 0).
Tensor node_test_tensor(const std::filesystem::path& folder, std::string_view side, size_t index);

}  // namespace brink::testing
