#include "execute/gpu/elementwise.h"

#include "ops/elementwise/binary.h"

namespace brink::gpu {
namespace {

using namespace parameters;

static_assert(kBoolean == static_cast<int>(ElementType::boolean));
static_assert(kIsInf == static_cast<int>(ops::Unary::Function::is_inf));
static_assert(kShiftRight == static_cast<int>(ops::Binary::Function::shift_right));

Activation parameters_of(const std::optional<ops::Unary>& unary) {
  return unary ? Activation{static_cast<int>(unary->function), unary->alpha, unary->beta} : Activation{kNoActivation};
}

/// Takes a copy in which the two sides run along different axes, unless one is too short for a tile to pay.
bool launch_transpose(GpuBinder& binder, const View& from, const View& to) {
  constexpr int64_t kTile = 32;
  constexpr int64_t kShortestSide = 8;
  Loops loops = merged(loops_over({&to, &from}, to.order()));
  if (loops.size() < 2 || loops.size() > kAxes || loops.back().steps[0] != 1) return false;
  const auto across = std::find_if(loops.begin(), loops.end() - 1, [](const Loop& l) { return l.steps[1] == 1; });
  if (across == loops.end() - 1 || std::min(across->size, loops.back().size) < kShortestSide) return false;
  std::rotate(across, across + 1, loops.end() - 1);

  Loop& rows = loops[loops.size() - 2];
  const auto height = static_cast<int>(rows.size);
  rows.size = ceil_div(rows.size, kTile);
  const IndexRange range = range_of(loops, {&to, &from}, kTile);
  const int64_t lines = binder.machine().group / kTile;
  binder.launch({"transpose", format("TILE={}", kTile)}, {{range.space.items * kTile, lines}, {kTile, lines}},
                {from.address, to.address}, Transpose{range.space, height, range.operands[1], range.operands[0]});
  return true;
}

}  // namespace

int offset_in_buffer(const View& view) {
  return static_cast<int>(view.address.bytes / static_cast<int64_t>(size_of(view.type)));
}

IndexRange range_of(const Loops& loops, std::initializer_list<const View*> views, int64_t lanes) {
  IndexRange range{{.items = 1, .rank = static_cast<int>(loops.size()), .lanes = static_cast<int>(lanes)}, {}};
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const Loop loop = axis < loops.size() ? loops[loops.size() - 1 - axis] : Loop();
    const auto runs = static_cast<int>(ceil_div(loop.size, axis == 0 ? lanes : 1));
    if (axis == 0) range.space.runs = runs;
    range.space.items *= runs;
    range.space.sizes[axis] = static_cast<int>(loop.size);
    for (size_t i = 0; i < views.size(); ++i) range.operands[i].strides[axis] = static_cast<int>(loop.steps[i]);
  }
  for (size_t i = 0; i < views.size(); ++i) range.operands[i].offset = offset_in_buffer(*views.begin()[i]);
  return range;
}

std::vector<IndexRange> ranges_over(std::initializer_list<const View*> views, int64_t lanes, bool may_swap) {
  const View& first = **views.begin();
  if (first.size() == 0) return {};
  Loops inner = merged(loops_over(views, first.order()));
  if (may_swap && inner.size() > 1 && 4 * inner.back().size <= std::min(lanes, inner.end()[-2].size)) {
    std::swap(inner.back(), inner.end()[-2]);
  }
  Loops outer;
  while (inner.size() > kAxes) {
    const auto shortest =
        std::min_element(inner.begin(), inner.end() - 1, [](const Loop& a, const Loop& b) { return a.size < b.size; });
    outer.push_back(*shortest);
    inner.erase(shortest);
  }
  std::vector<IndexRange> ranges(iterations(outer), range_of(inner, views, lanes));
  for (int64_t index = 0; index < std::ssize(ranges); ++index) {
    const Offsets offsets = offsets_at(outer, index);
    for (size_t i = 0; i < views.size(); ++i) ranges[index].operands[i].offset += static_cast<int>(offsets[i]);
  }
  return ranges;
}

WorkSizes work_for(const Machine& machine, int64_t items) {
  return {{round_up(items, machine.group)}, {machine.group}};
}

parameters::Activation Epilogue::activation_parameters() const { return parameters_of(activation); }

int Epilogue::functions() const {
  const int function = activation_parameters().function;
  const auto is_among = [&](std::initializer_list<int> functions) {
    return std::find(functions.begin(), functions.end(), function) != functions.end();
  };
  if (is_among({kNoActivation, kRelu, kClip, kLeakyRelu, kHardSigmoid, kHardSwish, kThresholdedRelu, kAbs, kNeg}))
    return 0;
  return is_among({kReciprocal, kSqrt, kExp, kTanh, kSigmoid, kSwish, kGeluTanh, kErf, kGelu, kElu, kSelu, kMish}) ? 1
                                                                                                                   : 2;
}

std::optional<ops::Unary> activation_of(const Step& step) {
  return step.has_activation ? std::optional(*step.activation()->op.as<ops::Unary>()) : std::nullopt;
}

Epilogue epilogue_of(GpuBinder& binder, const Step& step, const View& y) {
  Epilogue epilogue{.activation = activation_of(step)};
  for (const ValueId addend : step.addends) epilogue.addends.push_back(binder.beside(step, y, addend));
  return epilogue;
}

void launch_map(GpuBinder& binder, int function, const View& a, const View& b, const Epilogue& epilogue,
                const View& y) {
  const bool is_rare = function == kPow || function == kMod || function == kFmod;
  const KernelVariant kernel{"map", format("FUNCTIONS={}", is_rare ? 2 : epilogue.functions()), {"epilogue.cl"}};
  const View& addend = epilogue.addends.empty() ? y : epilogue.addends.front();
  for (const auto& [space, operands] : ranges_over({&y, &a, &b, &addend}, binder.machine().width, true)) {
    const Ending end{
        operands[0], {operands[3]}, static_cast<int>(epilogue.addends.size()), epilogue.activation_parameters()};
    binder.launch(kernel, work_for(binder.machine(), space.items),
                  {a.address, b.address, y.address, epilogue.addend(0), {}},
                  Map{space, operands[1], operands[2], function, end});
  }
}

void launch_scalar(GpuBinder& binder, const ScalarCall& call, const View& y) {
  const auto operand = [&](size_t index) { return &call.operands[index < call.operands.size() ? index : 0]; };
  const std::initializer_list<const View*> views{&y, operand(0), operand(1), operand(2)};
  const auto [fault, faults] = call.fault != nullptr ? binder.fault(call.fault) : std::pair(0, Address());
  for (const IndexRange& range : ranges_over(views, 1)) {
    Scalar arguments{
        .space = range.space, .function = call.function, .unary = parameters_of(call.unary), .fault = fault};
    for (size_t i = 0; i < views.size(); ++i) {
      arguments.operands[i] = range.operands[i];
      arguments.types[i] = static_cast<int>(views.begin()[i]->type);
    }
    binder.launch({"scalar", "", {"integers.cl"}}, work_for(binder.machine(), range.space.items),
                  {y.address, operand(0)->address, operand(1)->address, operand(2)->address, faults}, arguments);
  }
}

void launch_copy(GpuBinder& binder, const View& from, const View& to) {
  if (from.type != binder.real() || to.type != binder.real()) {
    launch_scalar(binder, {.operands = {from}}, to);
  } else if (binder.machine().is_tiled && launch_transpose(binder, from, to)) {
    return;
  } else {
    launch_map(binder, kFirstOperand, from, from, {}, to);
  }
  binder.name_kernel(from.type == to.type ? "copy" : "convert");
}

}  // namespace brink::gpu
