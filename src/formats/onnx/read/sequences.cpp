
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/read/translations.h"
#include "ops/movement/concat.h"
#include "ops/movement/split.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;

/// The position that input `index` names in a sequence of `count` items. Negative ones count from the end.
int64_t position(NodeReader& n, size_t index, int64_t count, int64_t last) {
  const int64_t given = n.optional_input(index) ? known_integer(n, n.input(index), "position") : last;
  if (given < -count || given > last || last < 0) {
    throw InvalidModel("the position {} is outside a sequence of {} tensors", given, count);
  }
  return given < 0 ? given + count : given;
}

ValueIds insert(NodeReader& n) {
  ValueIds items = n.sequence_input(0);
  items.insert(items.begin() + position(n, 2, std::ssize(items), std::ssize(items)), n.input(1));
  return n.sequence_output(std::move(items));
}

ValueIds erase(NodeReader& n) {
  ValueIds items = n.sequence_input(0);
  items.erase(items.begin() + position(n, 1, std::ssize(items), std::ssize(items) - 1));
  return n.sequence_output(std::move(items));
}

ValueIds item_at(NodeReader& n) {
  const ValueIds& items = n.sequence_input(0);
  return {items[position(n, 1, std::ssize(items), std::ssize(items) - 1)]};
}

ValueIds split_to_sequence(NodeReader& n) {
  constexpr int64_t kMostItems = 65536;
  const ValueId x = n.input(0);
  const int64_t axis = n.integer("axis", 0);
  const bool keep_dims = n.flag("keepdims", true);
  const ValueId given = n.optional_input(1);
  const bool lists_sizes = given && n.rank(given) == 1;
  const int64_t part = given && !lists_sizes ? known_integer(n, given, "split") : 1;
  const int64_t total = (lists_sizes ? n.shape(given)[0] : n.shape(x)[Axis(axis).in(n.rank(x))]).value();
  if (part <= 0) throw InvalidModel("it splits into parts of size {}", part);
  const int64_t count = ceil_div(total, part);
  if (count > kMostItems) throw Unsupported("a sequence of {} tensors is past the limit of {}", count, kMostItems);
  if (count == 0) return n.sequence_output({});

  Ints sizes(count, part);
  sizes.back() = total - part * (count - 1);
  ValueIds items = n.emit_all(Split{axis, sizes.size()}, {x, lists_sizes ? given : integers(n, sizes)});
  if (!given && !keep_dims) {
    for (ValueId& item : items) item = squeeze(n, item, {axis});
  }
  return n.sequence_output(std::move(items));
}

ValueIds concat_from_sequence(NodeReader& n) {
  ValueIds items = n.sequence_input(0);
  const int64_t axis = n.integer("axis");
  if (n.flag("new_axis")) {
    for (ValueId& item : items) item = unsqueeze(n, item, {axis});
  }
  return n.emit_all(Concat{axis}, std::move(items));
}

}  // namespace

void add_sequences(Translations& table) {
  table["ConcatFromSequence"] = concat_from_sequence;
  table["SequenceAt"] = item_at;
  table["SequenceConstruct"] = [](NodeReader& n) { return n.sequence_output(n.inputs()); };
  table["SequenceEmpty"] = [](NodeReader& n) {
    n.ignore({"dtype"});
    return n.sequence_output({});
  };
  table["SequenceErase"] = erase;
  table["SequenceInsert"] = insert;
  table["SequenceLength"] = [](NodeReader& n) -> ValueIds {
    return {scalar(n, i64, static_cast<double>(n.sequence_input(0).size()))};
  };
  table["SplitToSequence"] = split_to_sequence;
}

}  // namespace brink::formats::onnx
