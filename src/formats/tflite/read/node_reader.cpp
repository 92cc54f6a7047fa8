#include "formats/tflite/read/node_reader.h"

#include "base/errors.h"

namespace brink::formats::tflite {
namespace {

struct Option {
  int id = 0;
  /// 0 if the operator has no such option.
  char kind = 0;
};

Option find_option(const OperatorDef& op, std::string_view name) {
  if (op.builtin == nullptr) return {};
  int id = 0;
  for (const std::string& field : split(op.builtin->options, ' ')) {
    if (field.size() == name.size() + 2 && field.starts_with(name)) return {id, field.back()};
    ++id;
  }
  return {};
}

}  // namespace

int64_t integer_option(const OperatorDef& op, std::string_view name, int64_t fallback) {
  const auto [id, kind] = find_option(op, name);
  if (kind == 'b' || kind == 'c') return op.options.scalar<std::uint8_t>(id, kind == 'c' ? 1 : 0);
  if (kind == 'i' || kind == 'j') return op.options.scalar<std::int32_t>(id, kind == 'j' ? 1 : 0);
  return fallback;
}

int64_t NodeReader::integer(std::string_view name, int64_t fallback) const {
  // TFLite's non-maximum suppression always pads.
  return name == "pad_to_max_output_size" ? 1 : integer_option(op_, name, fallback);
}

float NodeReader::real(std::string_view name, float fallback) const {
  const auto [id, kind] = find_option(op_, name);
  return kind == 'f' ? op_.options.scalar<float>(id) : fallback;
}

Ints NodeReader::integers(std::string_view name) const {
  const auto [id, kind] = find_option(op_, name);
  return kind == 'I' ? Ints(op_.options.list<std::int32_t>(id)) : Ints();
}

std::vector<float> NodeReader::reals(std::string_view name) const {
  const auto [id, kind] = find_option(op_, name);
  return kind == 'F' ? op_.options.list<float, float>(id) : std::vector<float>();
}

std::string NodeReader::text(std::string_view name, std::string_view fallback) const {
  return std::string(name == "mode" && flag("symmetric") ? "SYMMETRIC" : fallback);
}

ElementType NodeReader::output_type(std::string_view, ElementType fallback) const {
  return op_.outputs.empty() ? fallback : op_.outputs[0]->type().element;
}

}  // namespace brink::formats::tflite
