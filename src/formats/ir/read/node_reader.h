#pragma once

#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/ir/model.h"
#include "graph/operators/build.h"

namespace brink::formats::ir {

class NetworkReader;

/// One layer while it is read. Its inputs are never f16 or bf16: like OpenVINO's CPU device, brink computes in f32.
struct Site {
  NetworkReader& network;
  Builder& b;
  const Layer& layer;
  const Attributes& data;
  /// The number in the layer's version, which tells variants of one type apart.
  int64_t opset;
  ValueIds inputs;
  /// For each output, whether anything reads it.
  std::vector<bool> wanted;

  bool has(size_t index) const { return index < inputs.size(); }
  /// Throws InvalidModel if there is no such input.
  ValueId operator[](size_t index) const;
  /// An input of sizes or axes, as a list of i64.
  ValueId list(size_t index) const { return as_list(b, (*this)[index]); }
  /// The constant axes in an input, counted from the front of input 0 and sorted.
  Ints axes(size_t index) const;
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }
  /// The type that an attribute names.
  ElementType element(std::string_view attribute, std::optional<std::string_view> fallback = {}) const;
};

/// How to read the layers of one type.
class LayerReader {
 public:
  constexpr LayerReader(std::string_view layer_type, ValueId (*read)(Site&)) : type(layer_type), read_one_(read) {}
  constexpr LayerReader(std::string_view layer_type, ValueIds (*read)(Site&)) : type(layer_type), read_all_(read) {}

  ValueIds operator()(Site& site) const { return read_one_ != nullptr ? ValueIds{read_one_(site)} : read_all_(site); }

  std::string_view type;

 private:
  ValueId (*read_one_)(Site&) = nullptr;
  ValueIds (*read_all_)(Site&) = nullptr;
};
using LayerReaders = std::vector<LayerReader>;

// One list for each file in this folder.
LayerReaders control_flow_readers();
LayerReaders detection_readers();
LayerReaders elementwise_readers();
LayerReaders indexing_readers();
LayerReaders reduction_readers();
LayerReaders sequence_readers();
LayerReaders shape_readers();
LayerReaders signal_readers();
LayerReaders spatial_readers();

/// The entry for a layer in one of the tables of spellings.h, which must have it.
template <class Table>
auto function_of(const Layer& layer, const Table& table) {
  auto entry = table.begin();
  while (!layer.is(entry->type)) ++entry;
  return entry->function;
}

/// The value of a constant that has one element.
std::optional<double> single_number(const Builder& b, ValueId x);
/// `x` in f32 if it is of a 16-bit float type.
ValueId widened(Builder& b, ValueId x);

}  // namespace brink::formats::ir
