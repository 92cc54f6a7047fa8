#include "calibration/checked_samples.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/elements.h"
#include "ops/quantized/quantization.h"

namespace brink::calibration {
namespace {

struct Element {
  double value;
  Ints position;
};

template <class Test>
std::optional<Element> first_element(const Tensor& tensor, const Test& test) {
  std::array<double, ops::kBlockElements> block;
  for (int64_t first = 0; first < tensor.size(); first += ops::kBlockElements) {
    const int64_t count = std::min(ops::kBlockElements, tensor.size() - first);
    ops::load(tensor, first, block.data(), count);
    const auto found = std::find_if(block.begin(), block.begin() + count, test);
    if (found == block.begin() + count) continue;
    Ints position = row_major_strides(tensor.shape());
    for (size_t axis = 0; axis < position.size(); ++axis) {
      position[axis] = (first + (found - block.begin())) / position[axis] % tensor.shape()[axis];
    }
    return Element{*found, position};
  }
  return std::nullopt;
}

Tensor shaped_as(const Tensor& given, const TensorType& type, bool has_state) {
  if (compatible(given.shape(), type.shape)) return given;
  Ints batched = given.shape();
  batched.insert(batched.begin(), 1);
  if (compatible(batched, type.shape)) return given.reshaped(batched);
  throw InvalidArgument(
      "has the shape {}, where the model takes {}\n  hint: an array of samples has one more axis in front, which may "
      "stand in for a batch axis of 1; {} and {} change the model{}",
      given.shape(), type, Remedy::input_shape, Remedy::layout,
      has_state ? "\n  hint: with state, each sample is one step; or quantise the whole model first, and stream that"
                : "");
}

Tensor fitted(const Tensor& given, const TensorType& type, bool has_state) {
  if (!given) throw InvalidArgument("is missing");
  if (given.size() == 0) throw InvalidArgument("is empty: it is {}", given);
  const Tensor shaped = shaped_as(given, type, has_state);
  if (const auto bad = first_element(shaped, [](double x) { return !std::isfinite(x); })) {
    throw InvalidArgument("holds {} at {}\n  hint: mend the sample or leave it out",
                          std::isnan(bad->value) ? "NaN" : "infinity", bad->position);
  }
  if (shaped.type() == type.element) return shaped;

  Tensor result = converted(shaped, type.element);
  const double low = ops::lowest_level(type.element);
  const double high = ops::highest_level(type.element);
  if (const auto bad = first_element(shaped, [&](double x) { return x < low || x > high; })) {
    throw InvalidArgument("holds {:g} at {}, which its type {} cannot hold", bad->value, bad->position, type.element);
  }
  if (const auto bad = first_element(shaped, [&](double x) { return !is_float(type.element) && x != std::trunc(x); })) {
    throw InvalidArgument(
        "holds {} at {}, which its type {} cannot hold\n  hint: scale and round the samples as the model's inputs are",
        bad->value, bad->position, type.element);
  }
  if (const auto bad = first_element(result, [](double x) { return !std::isfinite(x); })) {
    throw InvalidArgument("holds a number at {} that is too large for its type {}", bad->position, type.element);
  }
  return result;
}

/// What the samples held for one input.
struct InputRecord {
  Tensor first;
  bool varies_between_samples = false;
  /// The first sample that holds one value throughout, and how many do.
  std::string first_flat;
  double flat_value = 0;
  size_t flat_count = 0;
  /// Whether every element so far is equal to the first, whatever the sample's shape or the sign of a zero.
  bool is_constant = true;
  std::string not_bytes;

  void add(const std::string& sample, const Tensor& tensor) {
    if (!first) first = tensor.clone();
    varies_between_samples = varies_between_samples || !identical(first, tensor);
    const double start = real_at(tensor, 0);
    const bool is_flat = !first_element(tensor, [&](double x) { return x != start; });
    if (is_flat && flat_count++ == 0) std::tie(first_flat, flat_value) = std::pair(sample, start);
    is_constant = is_constant && is_flat && start == flat_value;
    if (!not_bytes.empty()) return;
    if (!is_float(tensor.type())) {
      not_bytes = format("it is {} already", tensor.type());
    } else if (const auto other =
                   first_element(tensor, [](double x) { return x < 0 || x > 255 || x != std::trunc(x); })) {
      not_bytes = format("{} holds {:g} at {}", sample, other->value, other->position);
    }
  }
};

}  // namespace

CheckedSamples::CheckedSamples(const Graph& graph, Samples samples, Progress progress)
    : has_state_(!graph.states().empty()), samples_(std::move(samples)), progress_(std::move(progress)) {
  if (!samples_ || samples_.count == 0) {
    throw InvalidArgument("the calibration data is empty: it has no samples\n  hint: give about 100 typical inputs");
  }
  for (const Port& port : graph.inputs()) inputs_.emplace_back(port.name, graph.fact(port.value).type);
}

CheckedSamples CheckedSamples::few(size_t count) const {
  CheckedSamples result = *this;
  result.samples_.count = std::min(count, size());
  if (!has_state_) result.stride_ *= static_cast<double>(size()) / static_cast<double>(result.size());
  return result;
}

void CheckedSamples::each_named(std::string_view stage, const NamedVisit& visit) const {
  for (size_t position = 0; position < size(); ++position) {
    const auto index = static_cast<size_t>(static_cast<double>(position) * stride_);
    Sample sample = samples_.read(index);
    const std::string name = format("sample {}", index) + (sample.name.empty() ? "" : format(" ({})", sample.name));
    if (sample.inputs.size() != inputs_.size()) {
      throw InvalidArgument("{} has {} tensors, where the model has {} inputs", name, sample.inputs.size(),
                            inputs_.size());
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      try {
        sample.inputs[i] = fitted(sample.inputs[i], inputs_[i].second, has_state_);
      } catch (const Error& error) {
        throw InvalidArgument("{}: input '{}' {}", name, inputs_[i].first, error);
      }
    }
    try {
      visit(name, sample.inputs);
    } catch (const Error& error) {
      throw with_context(error, name);
    }
    if (progress_) progress_(stage, static_cast<double>(position + 1) / static_cast<double>(size()));
  }
}

void CheckedSamples::each(std::string_view stage, const std::function<void(const std::vector<Tensor>&)>& visit) const {
  each_named(stage, [&](const std::string&, const std::vector<Tensor>& inputs) { visit(inputs); });
}

CheckedSamples::Review CheckedSamples::review() const {
  std::vector<InputRecord> records(inputs_.size());
  each_named("reading", [&](const std::string& name, const std::vector<Tensor>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) records[i].add(name, inputs[i]);
  });

  const auto constant_text = [&](size_t i) {
    const InputRecord& record = records[i];
    const std::string others = record.flat_count == 1        ? ""
                               : record.flat_count == size() ? ", as in every other sample"
                                                             : format(", as in {} more", record.flat_count - 1);
    return format("{}: input '{}' is constant{}: every element is {:g}", record.first_flat, inputs_[i].first, others,
                  record.flat_value);
  };
  // A rate, a mask or a first state may well be constant, as long as something is not.
  if (!records.empty() && std::all_of(records.begin(), records.end(), std::mem_fn(&InputRecord::is_constant))) {
    throw InvalidArgument("{}\n  hint: ranges can be found only from typical inputs{}", constant_text(0),
                          is_float(inputs_[0].second.element)
                              ? ""
                              : format("; note that they are cast to {}", inputs_[0].second.element));
  }
  Review review;
  for (size_t i = 0; i < records.size(); ++i) {
    if (records[i].flat_count > 0 && records[i].first.size() > 1) review.warnings.push_back(constant_text(i));
    review.not_bytes.push_back(records[i].not_bytes);
  }
  if (size() > 1 && std::none_of(records.begin(), records.end(), std::mem_fn(&InputRecord::varies_between_samples))) {
    review.warnings.push_back(format("samples 1 to {} are all copies of sample 0", size() - 1));
  }
  return review;
}

}  // namespace brink::calibration
