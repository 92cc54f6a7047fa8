#pragma once

#include "brink/model.h"
#include "command.h"
#include "data/fitting.h"
#include "data/long_tensors.h"

namespace brink::cli {

inline constexpr Flag kInputFileFlag{"-i", "[NAME=]FILE", "Input data: .npz, .npy, a picture, .wav or raw .bin", true};

struct InputSound {
  std::size_t input = 0;
  std::int64_t sample_rate = 0;
  std::int64_t frames = 0;
};

/// Inputs whose files are open, but which need not have been read.
struct OpenFeed {
  /// One for each input; empty where no file gave one.
  std::vector<LongInput> inputs;
  std::vector<InputSound> sounds = {};

  std::vector<Tensor> whole() const;
};

/// The last open size follows from the length of the file, and an open batch before it is 1.
Tensor read_raw(std::string_view bytes, const TensorInfo& input);

Habits habits_of(const Model& model, const Arguments& arguments);
/// Opens the values of -i. Each has its input's type and fits its shape, or else this throws.
OpenFeed open_inputs(std::span<const std::string> sources, const std::vector<TensorInfo>& inputs, const Habits& habits);
void require_every_input(const OpenFeed& feed, const std::vector<TensorInfo>& inputs);

}  // namespace brink::cli
