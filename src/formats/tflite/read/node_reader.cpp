#include "formats/tflite/read/node_reader.h"

namespace brink::formats::tflite {

int64_t NodeReader::integer(std::string_view name, int64_t fallback) const {
  // TFLite's non-maximum suppression always pads.
  return name == "pad_to_max_output_size" ? 1 : op_.option(name, fallback);
}

float NodeReader::real(std::string_view name, float fallback) const { return op_.option(name, fallback); }

Ints NodeReader::integers(std::string_view name) const { return op_.option<Ints>(name); }

std::vector<float> NodeReader::reals(std::string_view name) const { return op_.option<std::vector<float>>(name); }

std::string NodeReader::text(std::string_view name, std::string_view fallback) const {
  return std::string(name == "mode" && flag("symmetric") ? "SYMMETRIC" : fallback);
}

ElementType NodeReader::output_type(std::string_view, ElementType fallback) const {
  return op_.outputs.empty() ? fallback : op_.outputs[0]->type().element;
}

}  // namespace brink::formats::tflite
