// softmax(Q K * scale + mask) V, a few rows at a time, so that the scores are never stored whole.
#include "execute/cpu/bind.h"
#include "execute/cpu/products.h"
#include "kernels/gemm.h"
#include "kernels/pack.h"
#include "kernels/reduce.h"
#include "ops/layers/matmul.h"

namespace brink::cpu {
namespace {

/// A multiple of every tile's height.
constexpr int64_t kQueryRows = 48;

/// The right operand of a product, which is packed again for each head.
class HeadMatrix {
 public:
  HeadMatrix(const View& view, int64_t input_step)
      : address_(view.address),
        offsets_(strided_offsets(view.shape[view.rank() - 2], view.strides[view.rank() - 2])),
        input_offsets_(strided_offsets(std::ssize(offsets_), input_step)),
        run_(kernels::longest_run(input_offsets_)),
        columns_(view.shape.back()),
        column_step_(view.strides.back()) {}

  int64_t packed_floats(const CpuBinder& binder) const {
    return packed_size(binder.isa(), std::ssize(offsets_), columns_);
  }
  void pack(kernels::Isa isa, const Frame& frame, int64_t at, float* packed) const {
    kernels::pack_panels(isa, {frame.at(address_) + at, offsets_, columns_, column_step_}, packed);
  }
  void multiply(kernels::Isa isa, kernels::Rows<const float> input, const float* packed, kernels::Rows<float> output,
                int64_t rows) const {
    const kernels::Gemm problem{.input = input,
                                .offsets = input_offsets_.data(),
                                .depth = std::ssize(offsets_),
                                .run = run_,
                                .weights = packed,
                                .columns = columns_,
                                .output = output,
                                .width = rows};
    kernels::gemm(isa, problem, {0, rows}, {0, kernels::Panels(isa, columns_).count()});
  }

 private:
  Address address_;
  OffsetTable offsets_;
  OffsetTable input_offsets_;
  int64_t run_;
  int64_t columns_;
  int64_t column_step_;
};

/// The view's matrices, repeated over the leading axes of `shape`.
View for_each_head(const View& view, Ints shape) {
  std::copy(view.shape.end() - 2, view.shape.end(), shape.end() - 2);
  return view.broadcast_to(shape);
}

View right_operand(CpuBinder& binder, const Node& product, const Ints& shape) {
  View view = binder.view(product.inputs[1]);
  if (product.op.as<ops::MatMul>()->transpose_b) view = with_last_axes_swapped(view);
  return for_each_head(view, shape);
}

int64_t matrix_count(const Ints& shape) { return product(std::span(shape).first(shape.size() - 2)); }

int64_t row_step(const View& view) { return view.strides[view.rank() - 2]; }

}  // namespace

bool bind_attention(CpuBinder& binder, const Step& step) {
  const Ints scores = binder.shape(step.node().outputs[0]);
  // Heads that share their keys or values are quicker as the rows of one product.
  for (const ValueId matrices : {step.input(1), step.nodes.back().inputs[1], step.result()}) {
    const Ints shape = binder.shape(matrices);
    if (product(shape) == 0 || matrix_count(shape) != matrix_count(scores) || shape.size() > scores.size())
      return false;
  }
  const Order order = row_major(scores.size());
  const Order heads_order = row_major(scores.size() - 2);
  const int64_t length = scores.back();
  const Range rows{0, scores[scores.size() - 2]};
  const View mask = step.attention->mask ? broadcast_operand(binder, step.attention->mask, scores, order)
                                         : View{{}, ElementType::f32, scores, Ints(scores.size())};
  const View q = for_each_head(binder.view(step.input(0)), scores);
  const View k = right_operand(binder, step.node(), scores);
  const View v = right_operand(binder, step.nodes.back(), scores);
  const View y = binder.output(step.result(), order, Packing::rows);

  const HeadMatrix keys(k, q.strides.back());
  const HeadMatrix values(v, 1);
  const int64_t values_at = keys.packed_floats(binder);
  const int64_t scores_at = values_at + values.packed_floats(binder);
  const int64_t own_floats = round_up(scores_at + kQueryRows * length, 16);
  const Address scratch = binder.scratch(own_floats * binder.threads()).address;

  const Loops heads = loops_over({&q, &k, &v, &y}, heads_order);
  const Loops masks = loops_over({&mask}, heads_order);
  const int64_t tasks =
      binder.tasks_for(product(scores) * (q.shape.back() + v.shape.back()) / kernels::lanes(binder.isa()) / 2);
  const int64_t parts = std::min(ceil_div(std::min(tasks, binder.threads()), iterations(heads)), rows.size());
  const Range pieces{0, iterations(heads) * parts};
  const auto run_piece = [=, isa = binder.isa(), scale = step.attention->scale](const Frame& frame, int64_t piece,
                                                                                float* own) {
    const Offsets at = offsets_at(heads, piece / parts);
    keys.pack(isa, frame, at[1], own);
    values.pack(isa, frame, at[2], own + values_at);
    float* block = own + scores_at;
    const Range share = rows.part(piece % parts, parts);
    const int64_t blocks = ceil_div(share.size(), kQueryRows);
    for (int64_t index = 0; index < blocks; ++index) {
      const int64_t first = share.begin + index * kQueryRows;
      const int64_t count = std::min(kQueryRows, share.end - first);
      keys.multiply(isa, {frame.at(q.address) + at[0] + first * row_step(q), row_step(q)}, own, {block, length}, count);
      const auto apply = [&](kernels::Arithmetic arithmetic, kernels::BinaryRows::Operand operand) {
        kernels::binary(isa, {arithmetic, {block, length}, operand, block, length, count, length});
      };
      if (scale != 1) apply(kernels::Arithmetic::mul, {&scale, 0, true});
      if (mask.address) {
        const float* added = frame.at(mask.address) + offsets_at(masks, piece / parts)[0] + first * row_step(mask);
        apply(kernels::Arithmetic::add, {added, row_step(mask), mask.strides.back() == 0});
      }
      kernels::softmax(isa, block, block, count, length, false);
      values.multiply(isa, {block, length}, own + values_at,
                      {frame.at(y.address) + at[3] + first * row_step(y), row_step(y)}, count);
    }
  };
  binder.emit(binder.tuned("attention"), {q.address, k.address, v.address, mask.address, y.address, scratch},
              [=, shares = std::min(tasks, pieces.size())](const Frame& frame) {
                frame.pool.run(shares, [&](int64_t task, int thread) {
                  const Range some = pieces.part(task, shares);
                  for (int64_t piece = some.begin; piece < some.end; ++piece)
                    run_piece(frame, piece, frame.at(scratch) + thread * own_floats);
                });
              });
  return true;
}

}  // namespace brink::cpu
