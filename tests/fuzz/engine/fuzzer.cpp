// libFuzzer's entry points. The environment's BRINK_FUZZ_TARGET names the target.

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "fuzz/engine/mutators.h"
#include "fuzz/targets.h"

namespace brink::fuzz {
namespace {

const Target& chosen_target() {
  const char* name = std::getenv("BRINK_FUZZ_TARGET");
  for (const Target& target : targets()) {
    if (name != nullptr && target.name == name) return target;
  }
  std::fputs("Set BRINK_FUZZ_TARGET to the name of a folder in tests/fuzz/inputs\n", stderr);
  std::exit(2);
}

void mutate(std::string_view target, std::string& bytes, Random& random) {
  if (target == "onnx" || target == "tensorflow" || target == "saved_model") {
    if (!mutate_protobuf(bytes, random)) mutate_text(bytes, random);
  } else if (const size_t end = bytes.find('\0'); target == "ir" && end != std::string::npos && random() % 3 == 0) {
    std::string weights = bytes.substr(end + 1);
    mutate_in_place(weights, random);
    bytes.replace(end + 1, weights.size(), weights);
  } else if (target == "ir" || target == "layers") {
    mutate_text(bytes, random);
  } else {
    mutate_in_place(bytes, random);
  }
}

}  // namespace
}  // namespace brink::fuzz

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  brink::fuzz::try_target(brink::fuzz::chosen_target(), {reinterpret_cast<const char*>(data), size});
  return 0;
}

[[gnu::visibility("default")]] std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                                                   std::size_t capacity, unsigned seed) {
  brink::fuzz::Random random(seed);
  if (random() % 3 == 0) return LLVMFuzzerMutate(data, size, capacity);
  std::string bytes(reinterpret_cast<const char*>(data), size);
  brink::fuzz::mutate(brink::fuzz::chosen_target().name, bytes, random);
  return bytes.copy(reinterpret_cast<char*>(data), capacity);
}
}
// NOLINTEND(readability-identifier-naming)
