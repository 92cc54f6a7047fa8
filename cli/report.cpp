#include "report.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "console.h"

namespace brink::cli {
namespace {

constexpr size_t kTopCount = 5;
constexpr size_t kShownValues = 8;

Json tensors_json(const std::vector<TensorInfo>& tensors, const std::vector<std::string>& untyped = {}) {
  std::vector<Json> list;
  for (const TensorInfo& tensor : tensors) {
    std::vector<Json> sizes;
    for (const Dimension& dimension : tensor.shape.value_or(std::vector<Dimension>())) {
      sizes.push_back(dimension.size ? Json(*dimension.size) : Json(dimension.symbol));
    }
    Json::Members members{
        {"name", tensor.name}, {"type", to_string(tensor.type)}, {"shape", tensor.shape ? Json(sizes) : Json()}};
    if (tensor.quantization) {
      members.emplace_back("scale", double{tensor.quantization->scale});
      members.emplace_back("zero_point", tensor.quantization->zero_point);
    }
    list.push_back(Json::object(members));
  }
  for (const std::string& name : untyped)
    list.push_back(Json::object({{"name", name}, {"type", Json()}, {"shape", Json()}}));
  return list;
}

void print_tensors(std::string_view title, const std::vector<TensorInfo>& tensors,
                   const std::vector<std::string>& untyped = {}) {
  std::vector<std::vector<std::string>> rows;
  for (const TensorInfo& tensor : tensors) {
    const auto& levels = tensor.quantization;
    const std::string meaning = levels ? format(", scale {}, zero point {}", levels->scale, levels->zero_point) : "";
    rows.push_back({tensor.name, to_string(tensor) + meaning});
  }
  for (const std::string& name : untyped) rows.push_back({name, "of a type that brink lacks"});
  if (rows.empty()) return;
  print("{}:", title);
  print_table(rows);
}

struct Summary {
  /// Of the finite values; NaN if there are none.
  double least = NAN;
  double most = NAN;
  double mean = NAN;
  int64_t not_finite = 0;
  std::vector<double> first;
  /// The largest values with their indices, if the tensor is one row of scores.
  std::vector<std::pair<int64_t, double>> top;
};

Summary summarise(const LongOutput& tensor) {
  const int64_t size = product(tensor.shape);
  Summary summary;
  double sum = 0;
  int64_t index = -1;
  tensor.for_each_part([&](const Tensor& part) {
    for (const double value : to_reals(part)) {
      ++index;
      if (summary.first.size() < kShownValues) summary.first.push_back(value);
      if (!std::isfinite(value)) {
        ++summary.not_finite;
        continue;
      }
      summary.least = std::fmin(summary.least, value);
      summary.most = std::fmax(summary.most, value);
      sum += value;
      if (summary.top.size() == kTopCount && value <= summary.top.back().second) continue;
      summary.top.emplace(std::ranges::find_if(summary.top, [&](auto score) { return score.second < value; }), index,
                          value);
      summary.top.resize(std::min(kTopCount, summary.top.size()));
    }
  });
  summary.mean = sum / static_cast<double>(size - summary.not_finite);

  const bool is_one_row = size > 1 && std::ranges::count(tensor.shape, size) > 0;
  const bool holds_scores = is_float(tensor.type) || tensor.type == ElementType::u8 || tensor.type == ElementType::i8;
  if (!is_one_row || !holds_scores || summary.not_finite > 0) summary.top.clear();
  return summary;
}

}  // namespace

Json::Members signature_json(const Model& model, const std::vector<std::string>& untyped_inputs) {
  return {{"inputs", tensors_json(model.inputs(), untyped_inputs)},
          {"outputs", tensors_json(model.outputs())},
          {"state", tensors_json(model.states())}};
}

void print_signature(const Model& model, const std::vector<std::string>& untyped_inputs) {
  print_tensors("Inputs", model.inputs(), untyped_inputs);
  print_tensors("Outputs", model.outputs());
  print_tensors("State", model.states());
}

std::vector<std::string> label_notes(const Model& model) {
  constexpr size_t kLongestList = 200;
  std::vector<std::string> notes;
  for (const TensorInfo& output : model.outputs()) {
    for (const auto& [prefix, meaning] : {std::pair("brink.strings.", "holds places in the list of labels"),
                                          std::pair("brink.keys.", "has one column for each of the keys")}) {
      const auto entry = model.metadata().find(prefix + output.name);
      if (entry == model.metadata().end()) continue;
      const auto& [name, list] = *entry;
      notes.push_back(format("'{}' {} {}", output.name, meaning,
                             list.size() <= kLongestList ? list : format("in the metadata '{}'", name)));
    }
  }
  return notes;
}

Json summary_json(const std::vector<TensorInfo>& names, std::span<const LongOutput> tensors) {
  std::vector<Json> list;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Summary summary = summarise(tensors[i]);
    std::vector<Json> top;
    for (const auto& [index, value] : summary.top) top.push_back(Json::object({{"index", index}, {"value", value}}));
    list.push_back(Json::object({{"name", names[i].name},
                                 {"type", to_string(tensors[i].type)},
                                 {"shape", std::vector<int64_t>(tensors[i].shape)},
                                 {"min", summary.least},
                                 {"max", summary.most},
                                 {"mean", summary.mean},
                                 {"not_finite", summary.not_finite},
                                 {"top", top}}));
  }
  return list;
}

void print_summary(const std::vector<TensorInfo>& names, std::span<const LongOutput> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const LongOutput& tensor = tensors[i];
    const int64_t size = product(tensor.shape);
    const Summary summary = summarise(tensor);
    const bool is_long = size > std::ssize(summary.first);
    print("{}  {}", names[i].name, type_text(tensor.type, tensor.shape));
    if (size == 0) continue;
    if (is_long) print("  min {:g}  max {:g}  mean {:g}", summary.least, summary.most, summary.mean);
    if (summary.not_finite > 0) print("  {} of {} values are NaN or infinite", summary.not_finite, size);
    if (summary.top.empty() || !is_long) {
      std::string line;
      for (const double value : summary.first)
        line += is_float(tensor.type) ? format(" {:g}", value) : format(" {}", value);
      print("  values{}{}", line, is_long ? " ..." : "");
    }
    if (summary.top.empty()) continue;
    std::vector<std::vector<std::string>> rows{{"top", "index", "value"}};
    for (const auto& [index, value] : summary.top) {
      rows.push_back({format("{}", rows.size()), format("{}", index), format("{:g}", value)});
    }
    print_table(rows);
  }
}

}  // namespace brink::cli
