#pragma once

#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/ir/model.h"
#include "graph/operators/build.h"

namespace brink::formats::ir {

class NetworkTranslator;

/// One layer while it is read. Its inputs are never f16 or bf16: like OpenVINO's CPU device, brink computes in f32.
struct NodeReader {
  NetworkTranslator& network;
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
class Translation {
 public:
  constexpr Translation(std::string_view layer_type, ValueId (*read)(NodeReader&))
      : type(layer_type), read_one_(read) {}
  constexpr Translation(std::string_view layer_type, ValueIds (*read)(NodeReader&))
      : type(layer_type), read_all_(read) {}

  ValueIds operator()(NodeReader& n) const { return read_one_ != nullptr ? ValueIds{read_one_(n)} : read_all_(n); }

  std::string_view type;

 private:
  ValueId (*read_one_)(NodeReader&) = nullptr;
  ValueIds (*read_all_)(NodeReader&) = nullptr;
};
using Translations = std::vector<Translation>;

// One list for each file in this folder.
Translations control_flow_translations();
Translations detection_translations();
Translations elementwise_translations();
Translations indexing_translations();
Translations random_translations();
Translations reduction_translations();
Translations region_translations();
Translations sequence_translations();
Translations shape_translations();
Translations signal_translations();
Translations layer_translations();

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
