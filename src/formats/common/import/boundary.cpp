#include "formats/common/import/boundary.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/elementwise/cast.h"

namespace brink::formats {
namespace {

Tensor frozen_tensor(const std::string& name, const TensorType& type, const std::vector<double>& values) {
  const int64_t count = std::ssize(values);
  Ints sizes = count == 1 ? Ints{} : Ints{count};
  if (type.shape.is_ranked()) {
    sizes.clear();
    for (const Dim& dim : type.shape.dims()) sizes.push_back(dim.known().value_or(type.shape.rank() == 1 ? count : 1));
  }
  if (product(sizes) != count) {
    throw InvalidArgument("'{}' is {}, but {} values are given for it", name, type, count);
  }
  Tensor frozen = from_reals(type.element, std::move(sizes), values);
  for (int64_t i = 0; i < count; ++i) {
    const double held = real_at(frozen, i);
    if (is_float(type.element) ? std::isfinite(held) == std::isfinite(values[i]) : held == values[i]) continue;
    throw InvalidArgument("'{}' is {}, which cannot hold {}\n  hint: give a value of that type", name, type, values[i]);
  }
  return frozen;
}

}  // namespace

Boundary::Boundary(const SourceGraph& source, const SourceIndex& index, const ReadOptions& options)
    : source_(source), index_(index) {
  choose_outputs(options.outputs);
  for (const InputChoice& choice : options.inputs) choose_input(choice);
  is_cut_ = !options.outputs.empty() || std::ranges::any_of(inputs_, &ChosenInput::is_cut);
}

void Boundary::choose_outputs(const std::vector<std::string>& names) {
  auto wanted = names.empty() ? source_.outputs : Outputs{};
  for (const std::string& name : names) {
    const auto declared = std::find_if(source_.outputs.begin(), source_.outputs.end(),
                                       [&](const auto& output) { return output.first == name; });
    const std::string tensor = declared == source_.outputs.end() ? index_.output_tensor(name) : declared->second;
    // A port only says where to cut; the output goes by the tensor's name.
    const bool has_port = declared == source_.outputs.end() && name.find(':') != std::string::npos;
    wanted.emplace_back(has_port ? tensor : name, tensor);
  }
  std::unordered_map<std::string_view, std::string_view> seen;
  for (const auto& output : wanted) {
    const auto [earlier, is_new] = seen.emplace(output.first, output.second);
    if (earlier->second != output.second) throw InvalidModel("two outputs are named '{}'", output.first);
    if (is_new) outputs_.push_back(output);
  }
}

void Boundary::choose_input(const InputChoice& choice) {
  if (choice.name.empty() && source_.inputs.size() != 1) {
    std::vector<std::string> names;
    for (const auto& input : source_.inputs) names.push_back(input.first);
    throw InvalidArgument("the model has {} inputs ({})\n  hint: say which one is meant with {}", names.size(),
                          quoted_list(names), Remedy{Remedy::inputs, {"NAME"}});
  }
  Place place = choice.name.empty() ? Place{source_.inputs[0].first} : index_.input_place(choice.name);
  if (supplies(place)) throw InvalidArgument("the input '{}' is given twice", place.tensor);
  if (place.reading && count_readings(place.tensor) == 1) place.reading.reset();
  const bool is_cut = place.reading || !index_.is(place.tensor, Definition::Kind::input);
  // While others still read the tensor, its name is taken.
  std::string name = place.reading ? choice.name : place.tensor;
  inputs_.push_back({&choice, std::move(place), std::move(name), is_cut});
}

int64_t Boundary::count_readings(const std::string& tensor) const {
  int64_t count = std::count_if(outputs_.begin(), outputs_.end(), [&](const auto& o) { return o.second == tensor; });
  for (const SourceNode& node : source_.nodes) count += std::count(node.inputs.begin(), node.inputs.end(), tensor);
  return count;
}

/// A cut at one reading of a tensor comes before a cut at the whole tensor.
std::optional<size_t> Boundary::position_of(const Place& place) const {
  for (const bool exact : {true, false}) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Place& chosen = inputs_[i].place;
      if (chosen.tensor == place.tensor && (exact ? chosen == place : !chosen.reading)) return i;
    }
  }
  return std::nullopt;
}

ChosenInput* Boundary::find(const Place& place) {
  const std::optional<size_t> position = position_of(place);
  return position ? &inputs_[*position] : nullptr;
}

void add_chosen_input(Graph& graph, ChosenInput& chosen, const std::optional<TensorType>& original) {
  const InputChoice& choice = *chosen.choice;
  TensorType type = original.value_or(TensorType{.element = choice.element.value_or(ElementType::f32)});
  if (choice.shape) type.shape = *choice.shape;
  if (choice.frozen) {
    chosen.value = graph.add_constant(frozen_tensor(chosen.name, type, *choice.frozen));
    graph.add_name(chosen.value, {chosen.name});
  } else if (choice.element.value_or(type.element) == type.element) {
    chosen.value = chosen.port = graph.add_input(chosen.name, type);
  } else {
    chosen.port = graph.add_input(chosen.name, {*choice.element, type.shape});
    chosen.value = graph.add_node(ops::Cast{type.element}, {chosen.port}).outputs[0];
  }
  graph.set_quantization(chosen.value, type.quantization);
}

}  // namespace brink::formats
