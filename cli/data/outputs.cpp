#include "data/outputs.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "console.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/sound.h"

namespace brink::cli {
namespace {

/// In lower case. A name without one, such as a pipe's, gets an archive.
std::string extension_of(const std::string& path) {
  const size_t dot = path.find_last_of("./");
  return dot == std::string::npos || path[dot] == '/' ? ".npz" : lower_case(path.substr(dot));
}

LongOutput for_numpy(const TensorInfo& output, const LongOutput& tensor) {
  if (tensor.type != ElementType::bf16) return tensor;
  note("NumPy has no bf16, so output '{}' is written as f32", output.name);
  return {ElementType::f32, tensor.shape, [tensor](int64_t first, int64_t count) {
            return converted(tensor.elements(first, count), ElementType::f32);
          }};
}

}  // namespace

bool names_a_sound(const std::string& path) { return extension_of(path) == ".wav"; }

void check_output_path(const std::string& path, const std::vector<TensorInfo>& outputs) {
  const std::string extension = extension_of(path);
  if (extension == ".npz") return;
  if (extension != ".npy" && extension != ".wav" && extension != ".bin") {
    throw InvalidArgument("-o {}: expected a name that ends in .npz, .npy, .wav or .bin", path);
  }
  if (outputs.size() != 1) {
    throw InvalidArgument(
        "-o {}: it holds one output, and the model has {}\n  hint: write .npz, or pick one with --output", path,
        outputs.size());
  }
}

void write_outputs(const std::string& path, const std::vector<TensorInfo>& outputs, std::span<const LongOutput> tensors,
                   std::optional<int64_t> sample_rate) {
  check_output_path(path, outputs);
  if (names_a_sound(path)) return write_wav(path, tensors[0], sample_rate.value());
  const std::string extension = extension_of(path);
  OutputFile file(path);
  if (extension == ".npz") {
    std::vector<std::pair<std::string, LongOutput>> arrays;
    for (size_t i = 0; i < tensors.size(); ++i) arrays.emplace_back(outputs[i].name, for_numpy(outputs[i], tensors[i]));
    write_npz(file, arrays);
  } else {
    const LongOutput tensor = extension == ".npy" ? for_numpy(outputs[0], tensors[0]) : tensors[0];
    if (extension == ".npy") file.write(npy_header(tensor.type, tensor.shape));
    tensor.for_each_part([&](const Tensor& part) { file.write(part); });
  }
  file.commit();
}

}  // namespace brink::cli
