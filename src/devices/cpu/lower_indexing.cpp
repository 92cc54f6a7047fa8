// Operators that move elements to or from positions that a tensor gives.
#include <cstring>

#include "base/numbers.h"
#include "devices/cpu/lower.h"
#include "graph/evaluate.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"

namespace brink::cpu {
namespace {

/// Constant indices that rise or fall evenly are a slice.
bool relabel_gather(Lowering& l, const Node& node, size_t axis) {
  const Tensor* constant = l.graph().constant(node.inputs[1]);
  if (constant == nullptr) return false;
  const View x = l.view(node.inputs[0]);
  Ints indices = to_integers(*constant);
  for (int64_t& index : indices) {
    if (index < -x.shape[axis] || index >= x.shape[axis]) return false;
    if (index < 0) index += x.shape[axis];
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  if (std::adjacent_find(indices.begin(), indices.end(), [&](int64_t a, int64_t b) { return b - a != step; }) !=
      indices.end())
    return false;
  l.relabel(node, 0, x.sliced(axis, indices[0], std::ssize(indices), step).reshaped(l.shape(node.outputs[0])).value());
  return true;
}

void emit_gather(Lowering& l, const Node& node, size_t axis) {
  const View indices = l.view(node.inputs[1], row_major(l.shape(node.inputs[1]).size()), Packing::dense);
  // A list of indices leaves the rank alone, and then any order serves.
  const size_t rank = l.shape(node.inputs[0]).size();
  const Order order = indices.rank() == 1 ? l.view(node.inputs[0]).order() : row_major(rank);
  const View x = l.view(node.inputs[0], order, Packing::dense);
  const View y =
      l.output(node.outputs[0], indices.rank() == 1 ? order : row_major(rank + indices.rank() - 1), Packing::dense);
  const int64_t size = x.shape[axis];
  const int64_t count = indices.size();
  const int64_t inner = View::dense({}, x.type, x.shape, order).strides[axis];
  const int64_t outer = y.size() / count / inner;
  const auto bytes = inner * static_cast<int64_t>(size_of(x.type));
  l.emit("gather", {x.address, indices.address, y.address},
         [=, from = x.address, list = indices.address, type = indices.type, to = y.address,
          name = describe(node)](const Frame& frame) {
           constexpr int64_t kBlock = 256;
           std::array<int64_t, kBlock> block;
           for (int64_t first = 0; first < count; first += kBlock) {
             const int64_t length = std::min(kBlock, count - first);
             convert_elements(type, frame.at<std::byte>(list) + first * size_of(type), ElementType::i64, block.data(),
                              length);
             for (int64_t& index : std::span(block).first(length)) {
               if (index < -size || index >= size)
                 throw InvalidModel("{}: index {} is outside an axis of size {}", name, index, size);
               if (index < 0) index += size;
             }
             for (int64_t o = 0; o < outer; ++o) {
               const std::byte* source = frame.at<std::byte>(from) + o * size * bytes;
               std::byte* target = frame.at<std::byte>(to) + (o * count + first) * bytes;
               for (int64_t i = 0; i < length; ++i) {
                 bytes == 4 ? std::memcpy(target + i * 4, source + block[i] * 4, 4)
                            : std::memcpy(target + i * bytes, source + block[i] * bytes, bytes);
               }
             }
           }
         });
}

/// With constant indices, the reference evaluation of the elements' own numbers tells where each output comes from.
bool emit_runs(Lowering& l, const Node& node) {
  constexpr int64_t kMostElements = 1 << 22;
  const Tensor* indices = l.graph().constant(node.inputs[1]);
  const bool scatters = node.inputs.size() > 2;
  const Ints x_shape = l.shape(node.inputs[0]);
  const Ints updates_shape = scatters ? l.shape(node.inputs[2]) : Ints{0};
  const int64_t x_size = product(x_shape);
  if (indices == nullptr || x_size + product(updates_shape) + product(l.shape(node.outputs[0])) > kMostElements)
    return false;

  const Ints numbers = first_integers(x_size + product(updates_shape));
  std::vector<Tensor> inputs{from_integers(ElementType::i64, x_shape, std::span(numbers).first(x_size)), *indices};
  if (scatters) inputs.push_back(from_integers(ElementType::i64, updates_shape, std::span(numbers).subspan(x_size)));
  const Ints sources = to_integers(evaluate(node, inputs)[0]);

  const View x = l.view(node.inputs[0], row_major(x_shape.size()), Packing::dense);
  const View updates = scatters ? l.view(node.inputs[2], row_major(updates_shape.size()), Packing::dense) : View();
  const View y = l.output(node.outputs[0], row_major(l.shape(node.outputs[0]).size()), Packing::dense);
  std::vector<std::pair<Address, size_t>> runs;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i == 0 || sources[i] != sources[i - 1] + 1 || sources[i] == x_size) {
      runs.emplace_back(sources[i] < x_size ? x.at(sources[i]) : updates.at(sources[i] - x_size), 0);
    }
    runs.back().second += size_of(x.type);
  }
  l.emit("copy_runs", {x.address, updates.address, y.address},
         [runs = std::move(runs), to = y.address](const Frame& frame) {
           std::byte* target = frame.at<std::byte>(to);
           for (const auto& [from, bytes] : runs) {
             std::memcpy(target, frame.at<std::byte>(from), bytes);
             target += bytes;
           }
         });
  return true;
}

}  // namespace

bool lower_indexing(Lowering& l, const Fused& group) {
  const Node& node = *group.node;
  const Op& op = node.op;
  if (const auto* gather = op.as<ops::Gather>(); gather != nullptr && gather->batch_axes == 0) {
    const size_t axis = gather->axis.in(l.shape(node.inputs[0]).size());
    if (!relabel_gather(l, node, axis)) emit_gather(l, node, axis);
    return true;
  }
  const auto* elements = op.as<ops::ScatterElements>();
  const auto* slices = op.as<ops::ScatterND>();
  const bool only_moves = op.is<ops::Gather>() || op.is<ops::GatherElements>() || op.is<ops::GatherND>() ||
                          (elements != nullptr && elements->mode == ops::ScatterMode::replace) ||
                          (slices != nullptr && slices->mode == ops::ScatterMode::replace);
  return only_moves && emit_runs(l, node);
}

}  // namespace brink::cpu
