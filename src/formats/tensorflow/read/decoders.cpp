// What turns a network's scores into its answer: the CTC decoders, and TFLite's decoder of detections.
#include "base/errors.h"
#include "formats/common/tf_ops/detection.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/reduction/ctc_beam_search.h"
#include "ops/reduction/cumsum.h"

namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;

/// The indices, values and shape of the sparse tensor that has the kept labels of each row at its start.
std::array<ValueId, 3> sparse_labels(Builder& b, ValueId labels, ValueId is_kept) {
  const ValueId ones = cast(b, is_kept, ElementType::i64);
  const ValueId places = transpose(b, b.emit(NonZero{}, {is_kept}), {1, 0});
  const ValueId columns = b.emit(CumSum{.exclusive = true}, {ones, scalar(b, ElementType::i64, 1)});
  const ValueId lengths = concat(b, {integers(b, {0}), reduce(b, Reduce::Function::sum, ones, {1}, false)}, 0);
  return {concat(b, {slice(b, places, 1, 0, 1), unsqueeze(b, b.emit(GatherND{}, {columns, places}), {1})}, 1),
          b.emit(GatherND{}, {labels, places}),
          concat(b, {size_of_axis(b, labels, 0), reduce(b, Reduce::Function::max, lengths, {0}, true)}, 0)};
}

ValueIds decode_greedily(Call& n) {
  using Function = Binary::Function;
  Builder& b = n.b;
  const auto differ = [&](ValueId x, ValueId y) {
    return unary(b, Unary::Function::logical_not, binary(b, Function::equal, x, y));
  };
  const ValueId scores = transpose(b, n[0], {1, 0, 2});
  const ValueId best = b.emit(ArgReduce{.axis = 2}, {scores});
  const ValueId labels = squeeze(b, best, {2});
  const ValueId is_inside =
      binary(b, Function::less, count_up(b, extent(b, scores, 1)), unsqueeze(b, as_list(b, n[1]), {1}));
  const int64_t blank = n.integer("blank_index", -1);
  const ValueId blank_label = add(b, integers(b, {blank}), blank < 0 ? size_of_axis(b, scores, 2) : integers(b, {0}));
  ValueId is_kept = binary(b, Function::logical_and, is_inside, differ(labels, blank_label));
  if (n.flag("merge_repeated")) {
    const ValueId start = fill(b, blank_label, joined_lists(b, {size_of_axis(b, labels, 0), integers(b, {1})}));
    const ValueId earlier = slice(b, concat(b, {start, labels}, 1), 1, 0, -1);
    is_kept = binary(b, Function::logical_and, is_kept, differ(labels, earlier));
  }
  const ValueId costs = unary(b, Unary::Function::neg, squeeze(b, b.emit(GatherElements{2}, {scores, best}), {2}));
  const auto [indices, values, sizes] = sparse_labels(b, labels, is_kept);
  return {indices, values, sizes,
          reduce(b, Reduce::Function::sum, where(b, is_inside, costs, scalar_like(b, costs, 0)), {1}, true)};
}

/// The outputs are the indices of every path, then the values of each, their shapes, and the log probabilities.
ValueIds decode_by_beam_search(Call& n) {
  Builder& b = n.b;
  const CtcBeamSearch op{n.integer("beam_width", 0), n.integer("top_paths", 0), n.flag("merge_repeated", true)};
  if (op.paths > static_cast<int64_t>(kMostPorts)) throw Unsupported("it asks for {} paths", op.paths);
  const ValueIds found = b.emit_all(op, {n[0], n[1]});
  ValueIds outputs(3 * op.paths + 1, found[1]);
  for (int64_t path = 0; path < op.paths; ++path) {
    const ValueId labels = gather(b, found[0], scalar(b, ElementType::i64, static_cast<double>(path)), 1);
    const auto parts = sparse_labels(b, labels, binary(b, Binary::Function::greater, labels, integers(b, {-1})));
    for (int64_t part = 0; part < std::ssize(parts); ++part) outputs[part * op.paths + path] = parts[part];
  }
  return outputs;
}

ValueIds decode_detections(Call& n) {
  tf_ops::NamedOptions::Numbers numbers;
  for (const auto& [name, value] : NodeReader::node_of(n).attributes) {
    for (const int64_t number : value.integers()) numbers[std::string(name)] = static_cast<double>(number);
    for (const float number : value.reals()) numbers[std::string(name)] = number;
  }
  return tf_ops::postprocess_detections(n, tf_ops::NamedOptions(std::move(numbers)));
}

constexpr tf_ops::Entry kDecoderOps[] = {
    {"CTCGreedyDecoder", decode_greedily},
    {"CTCBeamSearchDecoder", decode_by_beam_search},
    {"TFLite_Detection_PostProcess", decode_detections},
};

}  // namespace

tf_ops::Table decoder_ops() { return kDecoderOps; }

}  // namespace brink::formats::tensorflow
