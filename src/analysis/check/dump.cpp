#include "analysis/check/dump.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace brink::checking {
namespace {

constexpr int64_t kDumpVersion = 1;
constexpr std::string_view kReserved = "brink:";

Tensor text_array(std::string_view text) {
  return Tensor::copy_of(ElementType::u8, {std::ssize(text)}, std::as_bytes(std::span(text)));
}

std::string text_of(const Tensor& array) { return {reinterpret_cast<const char*>(array.data()), array.size_bytes()}; }

std::string array_name(size_t step, const Key& key) {
  const bool is_state = key.role == Key::Role::state;
  if (step == 0 && !is_state && key.iterations.empty() && !key.name.starts_with(kReserved)) return key.name;
  std::string place = std::to_string(step);
  for (const int64_t iteration : key.iterations) place += format(",{}", iteration);
  return format("brink:{}:{}:{}", is_state ? "state" : "tensor", place, key.name);
}

std::string scales_name(const Key& key) {
  return format("brink:{}::{}", key.role == Key::Role::state ? "state_scales" : "scales", key.name);
}

std::string type_name(const Key& key) { return "brink:type::" + key.name; }

Tensor scales_array(const Quantization& quantization) {
  std::vector<double> numbers{static_cast<double>(quantization.axis)};
  numbers.insert(numbers.end(), quantization.scales.begin(), quantization.scales.end());
  const Ints& zero_points = quantization.zero_points;
  for (size_t i = 0; i < quantization.scales.size(); ++i) {
    numbers.push_back(zero_points.empty() ? 0 : static_cast<double>(zero_points[std::min(i, zero_points.size() - 1)]));
  }
  return Tensor::of({std::ssize(numbers)}, numbers);
}

[[noreturn]] void refuse_array(std::string_view name) {
  throw InvalidArgument("the dump's array '{}' is damaged\n  hint: make the dump again", name);
}

std::shared_ptr<const Quantization> read_scales(const std::string& name, const Tensor& array, const Tensor& integers) {
  const std::vector<double> numbers = to_reals(array);
  const size_t count = numbers.size() / 2;
  const auto is_sane = [](double number) { return std::abs(number) < 1e18; };
  if (count == 0 || numbers.size() % 2 == 0 || !std::all_of(numbers.begin(), numbers.end(), is_sane) ||
      numbers[0] < 0 || is_float(integers.type())) {
    refuse_array(name);
  }
  Quantization quantization{.axis = static_cast<size_t>(numbers[0])};
  for (size_t i = 1; i <= count; ++i) {
    quantization.scales.push_back(static_cast<float>(numbers[i]));
    quantization.zero_points.push_back(static_cast<int64_t>(numbers[count + i]));
  }
  const size_t axis = quantization.axis;
  if (count > 1 && (axis >= integers.rank() || std::cmp_not_equal(integers.shape()[axis], count))) refuse_array(name);
  return std::make_shared<Quantization>(std::move(quantization));
}

Stored with_notes(const Dump& dump, const Key& key, const Tensor& array) {
  Stored stored{array};
  if (const auto scales = dump.find(scales_name(key)); scales != dump.end()) {
    stored.quantization = read_scales(scales->first, scales->second, array);
  }
  if (const auto type = dump.find(type_name(key)); type != dump.end() && key.role != Key::Role::state) {
    stored.computed_in = parse_element_type(text_of(type->second));
    if (!stored.computed_in) refuse_array(type->first);
  }
  return stored;
}

/// The step and the key of an array. Nothing if it only describes others.
std::optional<std::pair<size_t, Key>> place_of(const std::string& name, const Dump& dump) {
  if (!name.starts_with(kReserved)) return {{0, {Key::Role::tensor, name}}};
  const std::vector<std::string> fields = split(name, ':');
  if (fields.size() < 4 || (fields[1] != "tensor" && fields[1] != "state")) return std::nullopt;
  Key key{fields[1] == "state" ? Key::Role::state : Key::Role::tensor, join(std::span(fields).subspan(3), ":")};
  for (const std::string& field : split(fields[2], ',')) {
    const auto number = parse_integer(field);
    if (!number || *number < 0) refuse_array(name);
    key.iterations.push_back(*number);
  }
  // Each step has an array at least.
  if (key.iterations.empty() || key.iterations.front() >= std::ssize(dump)) refuse_array(name);
  const size_t step = key.iterations.front();
  key.iterations.erase(key.iterations.begin());
  return {{step, key}};
}

void check_version(const Dump& dump) {
  const auto version = dump.find("brink:version");
  if (version == dump.end()) return;
  if (version->second.size() != 1) refuse_array(version->first);
  if (real_at(version->second, 0) == kDumpVersion) return;
  throw Unsupported("the dump has version {}, and this brink reads version {}\n  hint: use a newer brink",
                    real_at(version->second, 0), kDumpVersion);
}

}  // namespace

Dump encode_dump(const DumpContents& contents) {
  Dump dump{{"brink:version", filled(ElementType::i64, {}, kDumpVersion)},
            {"brink:title", text_array(contents.title)},
            {"brink:half_weights", filled(ElementType::boolean, {}, contents.has_half_weights ? 1 : 0)}};
  for (size_t step = 0; step < contents.steps.size(); ++step) {
    // Outputs come after tensors, and replace those of the same name.
    for (const auto& [key, stored] : contents.steps[step]) {
      const ElementType type = stored.tensor.type();
      dump[array_name(step, key)] =
          type == ElementType::bf16 ? converted(stored.tensor, ElementType::f32) : stored.tensor;
      dump.erase(scales_name(key));
      if (stored.quantization) dump[scales_name(key)] = scales_array(*stored.quantization);
      if (stored.precision() == Precision::full || key.role == Key::Role::state) continue;
      dump[type_name(key)] = text_array(to_string(stored.quantization ? type : stored.computed_in.value_or(type)));
    }
  }
  return dump;
}

DumpContents decode_dump(const Dump& dump, const Topology& model) {
  for (const auto& [name, array] : dump) {
    if (!array) refuse_array(name);
  }
  check_version(dump);
  DumpContents contents{.has_half_weights = model.has_half_weights, .steps = {{}}};
  if (const auto title = dump.find("brink:title"); title != dump.end()) contents.title = text_of(title->second);
  if (const auto half = dump.find("brink:half_weights"); half != dump.end() && half->second.size() == 1) {
    contents.has_half_weights = real_at(half->second, 0) != 0;
  }
  std::set<std::string> names;
  for (const Topology::Entry& entry : model.entries) names.insert(entry.names.begin(), entry.names.end());
  std::set<std::string> outputs;
  for (const auto& [name, entry] : model.outputs) outputs.insert(name);

  for (const auto& [name, array] : dump) {
    auto place = place_of(name, dump);
    if (!place) continue;
    auto& [step, key] = *place;
    const Stored stored = with_notes(dump, key, array);
    if (key.name.ends_with(":0") && !names.contains(key.name) && !outputs.contains(key.name)) {
      key.name.resize(key.name.size() - 2);
    }
    if (step >= contents.steps.size()) contents.steps.resize(step + 1);
    contents.steps[step][key] = stored;
    if (key.role == Key::Role::tensor && key.iterations.empty() && outputs.contains(key.name)) {
      contents.steps[step][{Key::Role::output, key.name}] = stored;
    }
  }
  return contents;
}

Topology topology_of(const DumpContents& contents, const Topology& model) {
  std::map<Key::Role, std::set<std::string>> names;
  for (const Trace& trace : contents.steps) {
    for (const auto& [key, stored] : trace) names[key.role].insert(key.name);
  }
  const auto list = [&](Key::Role role) { return std::vector(names[role].begin(), names[role].end()); };
  std::vector<std::string> inputs;
  for (const auto& [name, entry] : model.inputs) {
    if (names[Key::Role::tensor].contains(name)) inputs.push_back(name);
  }
  Topology topology(names[Key::Role::tensor], inputs, list(Key::Role::output), list(Key::Role::state));
  topology.has_half_weights = contents.has_half_weights;
  return topology;
}

const Trace& DumpYardstick::trace(size_t step, std::span<const Stored> /*inputs*/) {
  trace_.clear();
  for (const auto& [key, stored] : contents_->steps[step]) {
    const auto name = naming_->find(key.layer());
    if (name != naming_->end())
      trace_[{key.role, name->second.name, key.iterations}] = transposed(stored, name->second.permutation);
  }
  return trace_;
}

}  // namespace brink::checking
