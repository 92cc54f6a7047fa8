#pragma once

#include "formats/common/import/source_index.h"

namespace brink::formats {

/// A place whose value the user supplies: a model input, or a cut.
struct ChosenInput {
  const InputChoice* choice;
  Place place;
  std::string name;
  bool is_cut = false;
  /// The graph's input, unless it is frozen; and what the model reads, which differs if the type was changed.
  ValueId port = {};
  ValueId value = {};
  /// Whether a node that the outputs need has read it, if only to learn a constant.
  bool is_read = false;
};

/// Where the imported graph begins and ends: the file's own inputs and outputs, or those that the user chose.
class Boundary {
 public:
  /// Each output's name, and the tensor that it is.
  using Outputs = std::vector<std::pair<std::string, std::string>>;

  /// Throws InvalidArgument for a name that the model lacks, or that is given twice.
  Boundary(const SourceGraph& source, const SourceIndex& index, const ReadOptions& options);

  std::span<ChosenInput> inputs() { return inputs_; }
  std::span<const ChosenInput> inputs() const { return inputs_; }
  const Outputs& outputs() const { return outputs_; }
  /// Whether the user's choices may leave a part of the model out.
  bool is_cut() const { return is_cut_; }

  /// Whether the user supplies what is read there, by a cut or by choosing an input.
  bool supplies(const Place& place) const { return position_of(place).has_value(); }
  /// Null unless supplies(place).
  ChosenInput* find(const Place& place);

 private:
  void choose_outputs(const std::vector<std::string>& names);
  void choose_input(const InputChoice& choice);
  int64_t count_readings(const std::string& tensor) const;
  std::optional<size_t> position_of(const Place& place) const;

  const SourceGraph& source_;
  const SourceIndex& index_;
  std::vector<ChosenInput> inputs_;
  Outputs outputs_;
  bool is_cut_ = false;
};

/// Gives `chosen` its port and value in `graph`. `original` is the type that it has unless the user chose another.
void add_chosen_input(Graph& graph, ChosenInput& chosen, const std::optional<TensorType>& original);

}  // namespace brink::formats
