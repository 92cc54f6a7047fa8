#pragma once

#include "brink/model.h"
#include "command.h"
#include "data/fitting.h"

namespace brink::cli {

inline constexpr Flag kInputFileFlag{"-i", "[NAME=]FILE", "Input data: .npz, .npy, a picture, .wav or raw .bin", true};

struct Feed {
  /// One for each input; empty where no file gave one.
  std::vector<Tensor> tensors;
  /// Of the sound, if one was read.
  std::optional<std::int64_t> sample_rate = {};
};

/// The last open size follows from the length of the file, and an open batch before it is 1.
Tensor read_raw(std::string_view bytes, const TensorInfo& input);

Habits habits_of(const Model& model, const Arguments& arguments);
/// Reads the values of -i. Each tensor has its input's type and fits its shape, or else this throws.
Feed read_inputs(std::span<const std::string> sources, const std::vector<TensorInfo>& inputs, const Habits& habits);
void require_every_input(const Feed& feed, const std::vector<TensorInfo>& inputs);

}  // namespace brink::cli
