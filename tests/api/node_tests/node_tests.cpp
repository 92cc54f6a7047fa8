#include "api/node_tests/node_tests.h"

#include <algorithm>
#include <cstdlib>

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "formats/onnx/tensors.h"

namespace brink::testing {

const std::vector<std::filesystem::path>& onnx_node_tests() {
  static const std::vector<std::filesystem::path> folders = [] {
    constexpr const char* kFolder = BRINK_SOURCE_DIR "/build/onnx-node-tests";
    const std::string command =
        format("python3 '{}/tests/python/onnx_format/node_tests.py' '{}'", BRINK_SOURCE_DIR, kFolder);
    if (std::system(command.c_str()) != 0) throw IoError("{} failed\n  hint: put .venv/bin on PATH", command);
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::directory_iterator(kFolder)) {
      if (entry.is_directory()) found.push_back(entry.path());
    }
    std::sort(found.begin(), found.end());
    return found;
  }();
  return folders;
}

Tensor node_test_tensor(const std::filesystem::path& folder, std::string_view side, size_t index) {
  const MappedFile file = MappedFile::open(format("{}/{}_{}.pb", folder.string(), side, index));
  return formats::onnx::TensorLoader(file).load(file.bytes());
}

}  // namespace brink::testing
