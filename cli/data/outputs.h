#pragma once

#include "brink/tensor.h"
#include "brink/tensor_info.h"
#include "command.h"

namespace brink::cli {

inline constexpr Flag kOutputFileFlag{"-o", "FILE", "Write the outputs: .npz, or for one output .npy, .wav or .bin"};

/// Throws unless a file of that name can hold the outputs. Call it before the work, so that none is wasted.
void check_output_path(const std::string& path, const std::vector<TensorInfo>& outputs);
/// `sample_rate` is that of the input sound, if there was one.
void write_outputs(const std::string& path, const std::vector<TensorInfo>& outputs, std::span<const Tensor> tensors,
                   std::optional<std::int64_t> sample_rate);

}  // namespace brink::cli
