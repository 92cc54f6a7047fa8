// Operators that move elements to or from positions that a tensor gives, and Range, which makes such positions.
#include <cstring>

#include "base/numbers.h"
#include "execute/cpu/bind.h"
#include "execute/cpu/tables.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/range.h"
#include "ops/indexing/scatter.h"

namespace brink::cpu {
namespace {

/// Constant indices that rise or fall evenly are a slice.
bool relabel_gather(CpuBinder& binder, const Node& node, size_t axis) {
  const Tensor* constant = binder.constant(node.inputs[1]);
  if (constant == nullptr) return false;
  const View x = binder.view(node.inputs[0]);
  Ints indices = to_integers(*constant);
  for (int64_t& index : indices) {
    if (index < -x.shape[axis] || index >= x.shape[axis]) return false;
    if (index < 0) index += x.shape[axis];
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  if (std::adjacent_find(indices.begin(), indices.end(), [&](int64_t a, int64_t b) { return b - a != step; }) !=
      indices.end())
    return false;
  binder.relabel(node, 0,
                 x.sliced(axis, indices[0], std::ssize(indices), step).reshaped(binder.shape(node.outputs[0])).value());
  return true;
}

/// Calls copy(from, to) for each slice that a Gather picks, with the slices of its input and of its result counted in
/// the order in which they lie.
struct PickedSlices {
  const Node* node;
  Address indices;
  ElementType index_type;
  int64_t count;
  /// Of the axis, and of those before it.
  int64_t size;
  int64_t outer;

  template <class Copy>
  void for_each(const Frame& frame, const Copy& copy) const {
    constexpr int64_t kBlock = 256;
    std::array<int64_t, kBlock> block;
    for (int64_t first = 0; first < count; first += kBlock) {
      const int64_t length = std::min(kBlock, count - first);
      convert_elements(index_type, frame.at<std::byte>(indices) + first * size_of(index_type), ElementType::i64,
                       block.data(), length);
      for (int64_t& index : std::span(block).first(length)) index = index_within(*node, index, size);
      for (int64_t o = 0; o < outer; ++o) {
        const int64_t from = o * size;
        const int64_t to = o * count + first;
        for (int64_t i = 0; i < length; ++i) copy(from + block[i], to + i);
      }
    }
  }
};

void emit_gather(CpuBinder& binder, const Node& node, size_t axis) {
  const View indices = binder.dense_view(node.inputs[1]);
  // A list of indices leaves the rank alone, and then any order serves.
  const size_t rank = binder.rank(node.inputs[0]);
  const Order order = indices.rank() == 1 ? binder.view(node.inputs[0]).order() : row_major(rank);
  const View x = binder.view(node.inputs[0], order, Packing::dense);
  const View y = binder.output(node.outputs[0], indices.rank() == 1 ? order : row_major(rank + indices.rank() - 1),
                               Packing::dense);
  const int64_t inner = View::dense({}, x.type, x.shape, order).strides[axis];
  const PickedSlices slices{&node,          indices.address, indices.type,
                            indices.size(), x.shape[axis],   y.size() / indices.size() / inner};
  binder.emit("gather", {x.address, indices.address, y.address},
              [slices, x = x.address, y = y.address,
               bytes = inner * static_cast<int64_t>(size_of(x.type))](const Frame& frame) {
                slices.for_each(frame, [source = frame.at<std::byte>(x), target = frame.at<std::byte>(y), bytes](
                                           int64_t from, int64_t to) {
                  bytes == 4 ? std::memcpy(target + to * 4, source + from * 4, 4)
                             : std::memcpy(target + to * bytes, source + from * bytes, bytes);
                });
              });
}

void emit_prepared_gather(CpuBinder& binder, const Node& node, size_t axis, const PreparedWeights& table) {
  const View indices = binder.dense_view(node.inputs[1]);
  const View y = binder.dense_output(node.outputs[0]);
  const Ints sizes = binder.shape(node.inputs[0]);
  const std::span<const int64_t> shape = sizes;
  const int64_t inner = product(shape.subspan(axis + 1));
  const PickedSlices slices{&node,          indices.address, indices.type,
                            indices.size(), shape[axis],     product(shape.first(axis))};
  binder.emit(binder.tuned(Label("gather", table_suffix(table))), {indices.address, y.address},
              [slices, inner, &table, y = y.address, isa = binder.isa()](const Frame& frame) {
                slices.for_each(frame, [&](int64_t from, int64_t to) {
                  read_slice(isa, table, from, slices.size, inner, frame.at(y) + to * inner);
                });
              });
  binder.work().bytes -= static_cast<double>(y.size()) * (sizeof(float) - element_bytes(table, product(shape)));
}

/// With constant indices, the reference evaluation of the elements' own numbers tells where each output comes from.
bool emit_runs(CpuBinder& binder, const Node& node) {
  constexpr int64_t kMostElements = 1 << 22;
  const Tensor* indices = binder.constant(node.inputs[1]);
  const bool scatters = node.inputs.size() > 2;
  const Ints x_shape = binder.shape(node.inputs[0]);
  const Ints updates_shape = scatters ? binder.shape(node.inputs[2]) : Ints{0};
  const int64_t x_size = product(x_shape);
  if (indices == nullptr || x_size + product(updates_shape) + product(binder.shape(node.outputs[0])) > kMostElements)
    return false;

  const Ints numbers = first_integers(x_size + product(updates_shape));
  std::vector<Tensor> inputs{from_integers(ElementType::i64, x_shape, std::span(numbers).first(x_size)), *indices};
  if (scatters) inputs.push_back(from_integers(ElementType::i64, updates_shape, std::span(numbers).subspan(x_size)));
  const Ints sources = to_integers(evaluate(node, inputs)[0]);

  const View x = binder.view(node.inputs[0], row_major(x_shape.size()), Packing::dense);
  const View updates = scatters ? binder.view(node.inputs[2], row_major(updates_shape.size()), Packing::dense) : View();
  const View y = binder.output(node.outputs[0], row_major(binder.rank(node.outputs[0])), Packing::dense);
  PooledVector<std::pair<Address, size_t>> runs;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i == 0 || sources[i] != sources[i - 1] + 1 || sources[i] == x_size) {
      runs.emplace_back(sources[i] < x_size ? x.at(sources[i]) : updates.at(sources[i] - x_size), 0);
    }
    runs.back().second += size_of(x.type);
  }
  binder.emit("copy_runs", {x.address, updates.address, y.address},
              [runs = std::move(runs), to = y.address](const Frame& frame) {
                std::byte* target = frame.at<std::byte>(to);
                for (const auto& [from, bytes] : runs) {
                  std::memcpy(target, frame.at<std::byte>(from), bytes);
                  target += bytes;
                }
              });
  return true;
}

template <class T>
void emit_range(CpuBinder& binder, const Node& node) {
  const View y = binder.dense_output(node.outputs[0]);
  const auto scalar = [&](size_t input) { return binder.constant(node.inputs[input])->template values<T>()[0]; };
  binder.emit("range", {y.address},
              [to = y.address, count = y.size(), start = scalar(0), delta = scalar(2)](const Frame& frame) {
                // Each sum is rounded, as in the operator's definition.
                T* elements = frame.at<T>(to);
                elements[0] = start;
                for (int64_t i = 1; i < count; ++i) elements[i] = elements[i - 1] + delta;
              });
}

bool bind_range(CpuBinder& binder, const Node& node) {
  const ElementType type = binder.element(node.outputs[0]);
  const auto emit = type == ElementType::i64   ? emit_range<int64_t>
                    : type == ElementType::i32 ? emit_range<std::int32_t>
                    : type == ElementType::f32 ? emit_range<float>
                                               : nullptr;
  if (emit == nullptr || !binder.inputs(node).all_constant()) return false;
  emit(binder, node);
  return true;
}

}  // namespace

bool bind_indexing(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  const Op& op = node.op;
  if (op.is<ops::Range>()) return bind_range(binder, node);
  if (const auto* gather = op.as<ops::Gather>(); gather != nullptr && gather->batch_axes == 0) {
    const size_t axis = gather->axis.in(binder.rank(node.inputs[0]));
    if (binder.prepared() != nullptr) {
      emit_prepared_gather(binder, node, axis, *binder.prepared());
    } else if (!relabel_gather(binder, node, axis)) {
      emit_gather(binder, node, axis);
    }
    return true;
  }
  if (ops::replaces_elements(op))
    return (!binder.is_in_place(node.inputs[0]) && emit_runs(binder, node)) || bind_scatter(binder, step);
  return (op.is<ops::Gather>() || op.is<ops::GatherElements>() || op.is<ops::GatherND>()) && emit_runs(binder, node);
}

}  // namespace brink::cpu
