// Attention and rotary embedding. Both read their operands through whatever strides those have.
#include "execute/cpu/bind.h"
#include "kernels/attention.h"
#include "kernels/rotary.h"
#include "ops/layers/attention.h"
#include "ops/layers/rotary_embedding.h"

namespace brink::cpu {
namespace {

using kernels::Range;

/// The leading axes of an Attention's result, as the kernel sees them: a call for each index of `outer`, with `heads`
/// heads that share their keys and values. The last of `outer` counts those groups.
struct HeadGroups {
  Ints outer;
  int64_t heads = 1;
};

/// One operand of an Attention, broadcast to all the heads.
class HeadOperand {
 public:
  HeadOperand() = default;
  /// With `is_shared`, its heads are those of the groups.
  HeadOperand(const View& view, const HeadGroups& groups, bool is_shared = false)
      : address_(view.address), row_step_(step_of(view, 2)), column_step_(step_of(view, 1)) {
    for (size_t axis = groups.outer.size() + 2; axis > 2; --axis) outer_steps_.push_back(step_of(view, axis));
    if (is_shared) return;
    head_step_ = outer_steps_.back();
    outer_steps_.back() *= groups.heads;
  }

  /// Along an axis that is counted from the end. 0 where the view is broadcast.
  static int64_t step_of(const View& view, size_t from_end) {
    return from_end > view.rank() || view.shape[view.rank() - from_end] == 1 ? 0 : view.strides[view.rank() - from_end];
  }

  template <class Element>
  void locate(const Frame& frame, const Ints& index, kernels::HeadMatrices<Element>& matrices) const {
    if (!address_) return;
    Element* data = frame.at<Element>(address_);
    for (size_t axis = 0; axis < index.size(); ++axis) data += index[axis] * outer_steps_[axis];
    matrices = {data, head_step_, row_step_, column_step_};
  }

 private:
  Address address_;
  int64_t head_step_ = 0;
  int64_t row_step_ = 0;
  int64_t column_step_ = 0;
  Ints outer_steps_;
};

HeadGroups groups_of(const Ints& result, int64_t group, const View& keys, const View& values) {
  HeadGroups groups{{result.begin(), result.end() - 2}, group};
  if (groups.outer.empty()) groups.outer.push_back(1);
  if (HeadOperand::step_of(keys, 3) == 0 && HeadOperand::step_of(values, 3) == 0) groups.heads = groups.outer.back();
  groups.outer.back() /= groups.heads;
  return groups;
}

void bind_heads(CpuBinder& binder, const Step& step, const ops::Attention& op) {
  using enum ops::Attention::Input;
  const Ints shape = binder.shape(step.result());
  const size_t rank = shape.size();
  // The heads of one query lie together, since that is how the next product takes them.
  Order order = row_major(rank);
  if (rank >= 4) std::swap(order[rank - 3], order[rank - 2]);

  std::array<View, kLast + 1> views;
  Addresses touched;
  for (size_t input = 0; input < step.node().inputs.size(); ++input) {
    views[input] = binder.view(step.input(input));
    touched.push_back(views[input].address);
  }
  const View y = binder.output(step.result(), order, Packing::rows);
  const HeadGroups groups = groups_of(shape, op.group, views[kKeys], views[kValues]);
  std::array<HeadOperand, kLast + 1> operands;
  for (size_t input = 0; input < views.size(); ++input) {
    if (views[input].address) operands[input] = {views[input], groups, input == kKeys || input == kValues};
  }

  const kernels::Attention common{.counts_positions = HeadOperand::step_of(views[kPositions], 1) != 0,
                                  .heads = groups.heads,
                                  .key_count = views[kValues].shape[views[kValues].rank() - 2],
                                  .key_size = views[kQueries].shape.back(),
                                  .value_size = shape.back(),
                                  .factor = op.softcap != 0 ? op.scale / op.softcap : op.scale,
                                  .softcap = op.softcap,
                                  .fill = op.fill,
                                  .adds_product = op.adds_product,
                                  .adds_bias = op.adds_bias,
                                  .zeroes_masked_rows = op.guard != ops::Attention::Guard::none,
                                  .zeroes_nan_rows = op.guard == ops::Attention::Guard::nan};
  const kernels::Isa isa = binder.isa();
  const int64_t rows = shape[rank - 2] * groups.heads;
  const int64_t own_floats = kernels::attention_scratch_floats(isa, common, rows);
  const Address scratch = binder.scratch(own_floats * binder.threads()).address;
  touched.insert(touched.end(), {y.address, scratch});

  // A few rows take as long as memory does to give their keys, which is about what six rows take to multiply them.
  const int64_t calls = product(groups.outer);
  const int64_t cycles = calls * std::max<int64_t>(rows, 6) * common.key_count * (common.key_size + common.value_size) /
                         kernels::lanes(isa) / 2;
  const int64_t tasks = binder.tasks_for(cycles);
  const int64_t tile = kernels::attention_tile_rows(isa);
  const Range tiles{0, ceil_div(rows, tile)};
  const int64_t parts = std::min(ceil_div(tasks, calls), tiles.size());
  const Range pieces{0, calls * parts};
  const int64_t shares = std::min(tasks, pieces.size());
  const Address positions = common.key_count > 0 ? views[kPositions].address : Address();

  binder.emit(binder.tuned("attention"), touched, [=, output = HeadOperand(y, groups)](const Frame& frame) {
    frame.pool.run(shares, [&](int64_t task, int thread) {
      kernels::Attention problem = common;
      if (positions) problem.position = *frame.at<int64_t>(positions);
      Ints index(groups.outer.size());
      const Range some = pieces.part(task, shares);
      for (int64_t piece = some.begin; piece < some.end; ++piece) {
        int64_t call = piece / parts;
        for (size_t axis = index.size(); axis-- > 0; call /= groups.outer[axis])
          index[axis] = call % groups.outer[axis];
        operands[kQueries].locate(frame, index, problem.queries);
        operands[kKeys].locate(frame, index, problem.keys);
        operands[kValues].locate(frame, index, problem.values);
        operands[kBias].locate(frame, index, problem.bias);
        operands[kKeep].locate(frame, index, problem.keep);
        operands[kFirst].locate(frame, index, problem.first);
        operands[kLast].locate(frame, index, problem.last);
        output.locate(frame, index, problem.output);
        const Range own = tiles.part(piece % parts, parts);
        kernels::attend(isa, problem, {own.begin * tile, std::min(rows, own.end * tile)},
                        frame.at(scratch) + thread * own_floats);
      }
    });
  });
}

void bind_rotation(CpuBinder& binder, const Step& step, const ops::RotaryEmbedding& op) {
  const Ints shape = binder.shape(step.result());
  const auto rows_of = [&](size_t input) {
    const View view = binder.view(step.input(input), row_major(binder.rank(step.input(input))), Packing::rows);
    Ints sizes = shape;
    sizes.back() = view.shape.back();
    return view.broadcast_to(sizes);
  };
  const View x = rows_of(0);
  const View cosines = rows_of(1);
  const View sines = rows_of(2);
  Order order = with_innermost(x.order(), shape.size() - 1);
  const View y = binder.output(step.result(), order, Packing::rows);
  order.pop_back();
  Loops loops = merged(loops_over({&x, &cosines, &sines, &y}, order));
  const Loop inner = take_innermost(loops);
  const Range all{0, iterations(loops)};
  const int64_t parts = std::min(all.size(), binder.tasks_for(y.size() / 2));
  const std::array at{x.address, cosines.address, sines.address, y.address};
  binder.emit(binder.tuned("rotary"), {at.begin(), at.end()},
              [=, isa = binder.isa(), size = shape.back(), width = sines.shape.back()](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  const Range some = all.part(part, parts);
                  for (int64_t index = some.begin; index < some.end; ++index) {
                    const Offsets offsets = offsets_at(loops, index);
                    const auto data = [&](size_t i) { return frame.at(at[i]) + offsets[i]; };
                    kernels::rotate_pairs(isa, {{data(0), inner.steps[0]},
                                                {data(1), inner.steps[1]},
                                                {data(2), inner.steps[2]},
                                                {data(3), inner.steps[3]},
                                                inner.size,
                                                size,
                                                width,
                                                op.interleaved});
                  }
                });
              });
}

}  // namespace

bool bind_attention(CpuBinder& binder, const Step& step) {
  const auto* attention = step.node().op.as<ops::Attention>();
  const auto* rotary = step.node().op.as<ops::RotaryEmbedding>();
  if ((attention == nullptr && rotary == nullptr) || binder.element(step.result()) != ElementType::f32) return false;
  attention != nullptr ? bind_heads(binder, step, *attention) : bind_rotation(binder, step, *rotary);
  return true;
}

}  // namespace brink::cpu
