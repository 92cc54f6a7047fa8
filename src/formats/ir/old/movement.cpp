#include <algorithm>

#include "formats/ir/old/layer_reader.h"
#include "ops/indexing/range.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"

// Layers that move elements without looking at them.
namespace brink::formats::ir::old {
namespace {

using namespace ops;

/// The port has the sizes. What was asked for, if anything, only says which of them follow the input.
ValueId reshape_to_port(NodeReader& n) {
  Builder& b = n.b;
  if (n.has(1) && b.constant_value(n[1]) == nullptr) return b.emit(Reshape{true}, {n[0], n.list(1)});
  const Ints from = input_sizes(n);
  Ints sizes = output_sizes(n);
  std::vector<double> asked;
  for (const float size : n.data.reals("dim")) asked.push_back(size);
  if (n.has(1)) asked = to_reals(*b.constant_value(n[1]));
  if (n.has(1) && !is_stored(n, 1) && b.shape(n[0]) != Shape(from)) return b.emit(Reshape{true}, {n[0], n.list(1)});
  if (asked.size() != sizes.size()) {
    asked.assign(sizes.size(), 1);
    if (!asked.empty()) asked[0] = 0;
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (asked[i] == 0 && i < from.size() && from[i] == sizes[i]) sizes[i] = 0;
    if (asked[i] == -1 && std::ranges::count(sizes, -1) == 0) sizes[i] = -1;
  }
  return b.emit(Reshape{true}, {n[0], integers(b, sizes)});
}

ValueId flatten(NodeReader& n) {
  Builder& b = n.b;
  const size_t rank = input_sizes(n).size();
  if (rank < 2) return reshape_to_port(n);
  const auto first = static_cast<int64_t>(Axis(n.data.integer("axis", 1)).in(rank));
  const auto last = static_cast<int64_t>(Axis(n.data.integer("end_axis", -1)).in(rank));
  if (last < first || std::ssize(output_sizes(n)) != static_cast<int64_t>(rank) - (last - first))
    return reshape_to_port(n);
  Ints sizes(first, 0);
  sizes.push_back(-1);
  ValueIds lists{integers(b, sizes)};
  if (last + 1 < static_cast<int64_t>(rank)) lists.push_back(slice(b, shape_of(b, n[0]), 0, last + 1, INT64_MAX));
  return b.emit(Reshape{true}, {n[0], joined_lists(b, lists)});
}

ValueId change_rank(NodeReader& n) {
  return n.has(1) ? read_as(n, n.layer.type, {n[0], n.list(1)})[0] : reshape_to_port(n);
}

ValueId concatenate(NodeReader& n) {
  ValueIds parts;
  for (size_t i = 0; n.has(i); ++i) parts.push_back(cast(n.b, n[i], n.b.element(n[0])));
  return concat(n.b, parts, n.data.integer("axis", 1));
}

ValueIds split_by_ports(NodeReader& n) {
  const Axis axis = n.data.integer("axis", 1);
  Ints lengths;
  for (size_t port = 0; port < n.layer.outputs.size(); ++port) {
    const Ints sizes = output_sizes(n, port);
    lengths.push_back(sizes[axis.in(sizes.size())]);
  }
  const bool is_even = lengths == Ints(lengths.size(), lengths[0]);
  return n.b.emit_all(Split{axis, lengths.size()}, {n[0], is_even ? ValueId{} : integers(n.b, lengths)});
}

/// From an offset, to the size of a second input, to a margin, or else to the size of the port.
ValueId crop(NodeReader& n) {
  Builder& b = n.b;
  const Ints axes = n.data.integers("axis");
  const auto for_each_axis = [&](std::string_view name) {
    const Ints values = n.data.integers(name);
    if (values.size() != axes.size()) throw InvalidModel("its {} is {}, but its axes are {}", name, values, axes);
    return integers(b, values);
  };
  const ValueId starts = for_each_axis(n.data.has("crop_begin") ? "crop_begin" : "offset");
  const auto sizes_of = [&](ValueId x) { return gather(b, shape_of(b, x), integers(b, axes)); };
  const Ints port = output_sizes(n);
  Ints lengths;
  for (const int64_t axis : axes) lengths.push_back(port[Axis(axis).in(port.size())]);
  const ValueId ends = n.data.has("crop_end") ? sub(b, sizes_of(n[0]), for_each_axis("crop_end"))
                                              : add(b, starts, n.has(1) ? sizes_of(n[1]) : integers(b, lengths));
  return b.emit(Slice{}, {n[0], starts, ends, integers(b, axes)});
}

/// Here a 1 in these two masks means that the bound is used.
ValueIds masked_slice(NodeReader& n) {
  Attributes masks;
  for (const std::string_view name : {"begin_mask", "end_mask"}) {
    Ints flags = n.data.integers(name);
    for (int64_t& flag : flags) flag = flag == 0 ? 1 : 0;
    masks.add({name, flags});
  }
  ValueIds inputs{n[0], n.list(1), n.list(2)};
  if (n.has(3)) inputs.push_back(n.list(3));
  return read_as(n, "StridedSlice", inputs, masks);
}

ValueId tile_axis(NodeReader& n) {
  Ints repeats(n.b.rank(n[0]), 1);
  repeats[Axis(n.data.integer("axis")).in(repeats.size())] = n.data.integer("tiles");
  return n.b.emit(Tile{}, {n[0], integers(n.b, repeats)});
}

ValueIds pad_by_attributes(NodeReader& n) {
  Builder& b = n.b;
  return read_as(n, "Pad",
                 {n[0], integers(b, n.data.integers("pads_begin")), integers(b, n.data.integers("pads_end")),
                  scalar_like(b, n[0], n.data.real("pad_value", 0))},
                 {{"pad_mode", n.data.word("pad_mode", "constant")}});
}

ValueId gather_slices(NodeReader& n) {
  return gather(n.b, n[0], cast(n.b, n[1], ElementType::i64), n.data.integer("axis", 0));
}

ValueIds one_hot_by_attributes(NodeReader& n) {
  Builder& b = n.b;
  const auto value = [&](std::string_view name, float usual) {
    return scalar(b, ElementType::f32, n.data.real(name, usual));
  };
  return read_as(n, "OneHot",
                 {n[0], integers(b, {n.data.integer("depth")}), value("on_value", 1), value("off_value", 0)},
                 {{"axis", n.data.integer("axis", -1)}});
}

ValueId range_of(NodeReader& n) {
  Builder& b = n.b;
  const auto bound = [&](size_t input) { return as_scalar(b, cast(b, n[input], b.element(n[0]))); };
  return b.emit(Range{}, {bound(0), bound(1), bound(2)});
}

ValueId reverse_steps(NodeReader& n) {
  return reverse_sequence(n.b, n[0], n.list(1), n.data.integer("batch_axis", 0), n.data.integer("seq_axis", 1));
}

}  // namespace

Translations movement_translations() {
  // The port's precision does the converting.
  constexpr auto same = +[](NodeReader& n) { return n[0]; };
  constexpr auto sizes = +[](NodeReader& n) { return shape_of(n.b, n[0]); };
  constexpr auto expand = +[](NodeReader& n) { return fill(n.b, n[0], n.list(1)); };
  return {
      {"Broadcast", expand},
      {"Concat", concatenate},
      {"Convert", same},
      {"Copy", same},
      {"Crop", crop},
      {"Expand", expand},
      {"Fill", [](NodeReader& n) { return fill(n.b, as_scalar(n.b, n[1]), n.list(0)); }},
      {"Flatten", flatten},
      {"Gather", gather_slices},
      {"OneHot", one_hot_by_attributes},
      {"Pad", pad_by_attributes},
      {"Permute",
       [](NodeReader& n) { return read_as(n, "Transpose", {n[0], integers(n.b, n.data.integers("order"))}); }},
      {"Range", range_of},
      {"Reshape", reshape_to_port},
      {"ReverseSequence", reverse_steps},
      {"Shape", sizes},
      {"ShapeOf", sizes},
      {"ShuffleChannels", [](NodeReader& n) { return read_as(n, "ShuffleChannels", {n[0]}); }},
      {"Slice", split_by_ports},
      {"Split", split_by_ports},
      {"Squeeze", change_rank},
      {"StridedSlice", masked_slice},
      {"Tile", tile_axis},
      {"Unsqueeze", change_rank},
  };
}

}  // namespace brink::formats::ir::old
