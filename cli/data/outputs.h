#pragma once

#include "brink/tensor_info.h"
#include "command.h"
#include "data/long_tensors.h"

namespace brink::cli {

inline constexpr Flag kOutputFileFlag{"-o", "FILE", "Write the outputs: .npz, or for one output .npy, .wav or .bin"};

bool names_a_sound(const std::string& path);
/// Throws unless a file of that name can hold the outputs. Call it before the work, so that none is wasted.
void check_output_path(const std::string& path, const std::vector<TensorInfo>& outputs);
/// A sound needs `sample_rate`.
void write_outputs(const std::string& path, const std::vector<TensorInfo>& outputs, std::span<const LongOutput> tensors,
                   std::optional<std::int64_t> sample_rate);

}  // namespace brink::cli
