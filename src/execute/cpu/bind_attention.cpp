// softmax(Q K * scale + mask) V, a few rows at a time, so that the scores are never stored whole.
#include "execute/cpu/bind.h"
#include "execute/cpu/products.h"
#include "kernels/gemm.h"
#include "kernels/matrix_vector.h"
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
View for_each_head(View view, Ints shape) {
  std::copy(view.shape.end() - 2, view.shape.end(), shape.end() - 2);
  return shape == view.shape ? view : view.broadcast_to(shape);
}

View right_operand(CpuBinder& binder, const Node& product, const Ints& shape) {
  View view = binder.view(product.inputs[1]);
  if (product.op.as<ops::MatMul>()->transpose_b) view = with_last_axes_swapped(view);
  return for_each_head(view, shape);
}

int64_t matrix_count(const Ints& shape) { return product(std::span(shape).first(shape.size() - 2)); }

int64_t row_step(const View& view) { return view.strides[view.rank() - 2]; }

/// The operands, each with a matrix for every head.
struct Heads {
  View q;
  View k;
  View v;
  View mask;
  View y;
  float scale;

  int64_t queries() const { return q.shape[q.rank() - 2]; }
  int64_t keys() const { return k.shape.back(); }
  Loops loops() const { return loops_over({&q, &k, &v, &y}, row_major(q.rank() - 2)); }
  Loops mask_loops() const { return loops_over({&mask}, row_major(q.rank() - 2)); }
  /// About what it takes one core.
  int64_t cycles(kernels::Isa isa) const {
    return mask.size() * (q.shape.back() + v.shape.back()) / kernels::lanes(isa) / 2;
  }
  Addresses touched(Address scratch) const {
    return {q.address, k.address, v.address, mask.address, y.address, scratch};
  }
};

/// Turns rows of scores into the weights of the values.
struct Weighting {
  Weighting(kernels::Isa for_isa, const Heads& heads)
      : isa(for_isa),
        scale(heads.scale),
        length(heads.keys()),
        mask(heads.mask.address),
        masks(heads.mask_loops()),
        mask_step(row_step(heads.mask)),
        is_mask_repeated(heads.mask.strides.back() == 0) {}

  void apply(const Frame& frame, int64_t head, Range queries, float* scores) const {
    const auto combine = [&](kernels::Arithmetic arithmetic, kernels::BinaryRows::Operand operand) {
      kernels::binary(isa, {arithmetic, {scores, length}, operand, scores, length, queries.size(), length});
    };
    if (scale != 1) combine(kernels::Arithmetic::mul, {&scale, 0, true});
    if (mask) {
      const float* added = frame.at(mask) + offsets_at(masks, head)[0] + queries.begin * mask_step;
      combine(kernels::Arithmetic::add, {added, mask_step, is_mask_repeated});
    }
    kernels::softmax(isa, scores, scores, queries.size(), length, false);
  }

  kernels::Isa isa;
  float scale;
  int64_t length;
  Address mask;
  Loops masks;
  int64_t mask_step;
  bool is_mask_repeated;
};

/// A decoder's token reads each key and value once, where it lies.
void emit_one_query(CpuBinder& binder, const Heads& heads) {
  const int64_t own_floats = round_up(heads.keys(), 16);
  const Address scratch = binder.scratch(own_floats * binder.threads()).address;
  const Loops loops = heads.loops();
  const Range all{0, iterations(loops)};
  const int64_t shares = std::min(all.size(), binder.tasks_for(2 * heads.cycles(binder.isa())));
  const kernels::RowMatrix keys{nullptr, heads.k.strides.back(), heads.keys(), heads.q.shape.back()};
  const kernels::RowMatrix values{nullptr, row_step(heads.v), heads.keys(), heads.v.shape.back()};
  binder.emit(binder.tuned("attention"), heads.touched(scratch),
              [=, weighting = Weighting(binder.isa(), heads), q = heads.q.address, k = heads.k.address,
               v = heads.v.address, y = heads.y.address](const Frame& frame) {
                frame.pool.run(shares, [&](int64_t task, int thread) {
                  float* scores = frame.at(scratch) + thread * own_floats;
                  const Range some = all.part(task, shares);
                  for (int64_t head = some.begin; head < some.end; ++head) {
                    const Offsets at = offsets_at(loops, head);
                    kernels::dot_rows(weighting.isa, {frame.at(k) + at[1], keys.row_step, keys.rows, keys.columns},
                                      frame.at(q) + at[0], scores);
                    weighting.apply(frame, head, {0, 1}, scores);
                    kernels::weigh_rows(weighting.isa,
                                        {frame.at(v) + at[2], values.row_step, values.rows, values.columns}, scores,
                                        frame.at(y) + at[3]);
                  }
                });
              });
}

void emit_blocks_of_queries(CpuBinder& binder, const Heads& heads) {
  const int64_t length = heads.keys();
  const Range rows{0, heads.queries()};
  HeadMatrix keys(heads.k, heads.q.strides.back());
  HeadMatrix values(heads.v, 1);
  const int64_t values_at = keys.packed_floats(binder);
  const int64_t scores_at = values_at + values.packed_floats(binder);
  const int64_t own_floats = round_up(scores_at + kQueryRows * length, 16);
  const Address scratch = binder.scratch(own_floats * binder.threads()).address;

  const Loops loops = heads.loops();
  const int64_t tasks = binder.tasks_for(heads.cycles(binder.isa()));
  const int64_t parts = std::min(ceil_div(std::min(tasks, binder.threads()), iterations(loops)), rows.size());
  const Range pieces{0, iterations(loops) * parts};
  auto run_piece = [=, keys = std::move(keys), values = std::move(values), weighting = Weighting(binder.isa(), heads),
                    q = heads.q.address, q_step = row_step(heads.q), y = heads.y.address, y_step = row_step(heads.y),
                    isa = binder.isa()](const Frame& frame, int64_t piece, float* own) {
    const Offsets at = offsets_at(loops, piece / parts);
    keys.pack(isa, frame, at[1], own);
    values.pack(isa, frame, at[2], own + values_at);
    float* block = own + scores_at;
    const Range share = rows.part(piece % parts, parts);
    for (int64_t first = share.begin; first < share.end; first += kQueryRows) {
      const int64_t count = std::min(kQueryRows, share.end - first);
      keys.multiply(isa, {frame.at(q) + at[0] + first * q_step, q_step}, own, {block, length}, count);
      weighting.apply(frame, piece / parts, {first, first + count}, block);
      values.multiply(isa, {block, length}, own + values_at, {frame.at(y) + at[3] + first * y_step, y_step}, count);
    }
  };
  binder.emit(binder.tuned("attention"), heads.touched(scratch),
              [=, run_piece = std::move(run_piece), shares = std::min(tasks, pieces.size())](const Frame& frame) {
                frame.pool.run(shares, [&](int64_t task, int thread) {
                  const Range some = pieces.part(task, shares);
                  for (int64_t piece = some.begin; piece < some.end; ++piece)
                    run_piece(frame, piece, frame.at(scratch) + thread * own_floats);
                });
              });
}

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
  View mask = step.attention->mask ? broadcast_operand(binder, step.attention->mask, scores, order)
                                   : View{{}, ElementType::f32, scores, Ints(scores.size())};
  const Heads heads{.q = for_each_head(binder.view(step.input(0)), scores),
                    .k = right_operand(binder, step.node(), scores),
                    .v = right_operand(binder, step.nodes.back(), scores),
                    .mask = std::move(mask),
                    .y = binder.output(step.result(), order, Packing::rows),
                    .scale = step.attention->scale};
  const size_t last = scores.size() - 1;
  const bool has_rows =
      heads.q.has_unit_stride(last) && heads.k.has_unit_stride(last - 1) && heads.v.has_unit_stride(last);
  (heads.queries() == 1 && has_rows ? emit_one_query : emit_blocks_of_queries)(binder, heads);
  return true;
}

}  // namespace brink::cpu
