#include "execute/gpu/elementwise.h"

#include "base/numbers.h"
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
bool emit_transpose(Assembler& assembler, const View& from, const View& to) {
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
  const Walk walk = walk_of(loops, {&to, &from}, kTile);
  const int64_t lines = assembler.machine().group / kTile;
  assembler.launch({"transpose", format("TILE={}", kTile)}, {{walk.space.items * kTile, lines}, {kTile, lines}},
                   {from.address, to.address}, Transpose{walk.space, height, walk.operands[1], walk.operands[0]});
  return true;
}

void copy_on_host(const View& from, const std::byte* source, const View& to, std::byte* target) {
  if (from.type == to.type) return StridedCopy(from, to).run(source, target);
  Tensor elements(from.type, from.shape);
  const Order order = row_major(from.rank());
  StridedCopy(from, View::dense({}, from.type, from.shape, order)).run(source, elements.data());
  StridedCopy(View::dense({}, to.type, to.shape, order), to).run(converted(elements, to.type).data(), target);
}

}  // namespace

int offset_in_buffer(const View& view) {
  return static_cast<int>(view.address.bytes / static_cast<int64_t>(size_of(view.type)));
}

Walk walk_of(const Loops& loops, std::initializer_list<const View*> views, int64_t lanes) {
  Walk walk{{.items = 1, .rank = static_cast<int>(loops.size()), .lanes = static_cast<int>(lanes)}, {}};
  for (size_t axis = 0; axis < kAxes; ++axis) {
    const Loop loop = axis < loops.size() ? loops[loops.size() - 1 - axis] : Loop();
    const auto runs = static_cast<int>(ceil_div(loop.size, axis == 0 ? lanes : 1));
    if (axis == 0) walk.space.runs = runs;
    walk.space.items *= runs;
    walk.space.sizes[axis] = static_cast<int>(loop.size);
    for (size_t i = 0; i < views.size(); ++i) walk.operands[i].strides[axis] = static_cast<int>(loop.steps[i]);
  }
  for (size_t i = 0; i < views.size(); ++i) walk.operands[i].offset = offset_in_buffer(*views.begin()[i]);
  return walk;
}

std::vector<Walk> walks_over(std::initializer_list<const View*> views, int64_t lanes, bool may_turn) {
  const View& first = **views.begin();
  if (first.size() == 0) return {};
  Loops inner = merged(loops_over(views, first.order()));
  if (may_turn && inner.size() > 1 && 4 * inner.back().size <= std::min(lanes, inner.end()[-2].size)) {
    std::swap(inner.back(), inner.end()[-2]);
  }
  Loops outer;
  while (inner.size() > kAxes) {
    const auto shortest =
        std::min_element(inner.begin(), inner.end() - 1, [](const Loop& a, const Loop& b) { return a.size < b.size; });
    outer.push_back(*shortest);
    inner.erase(shortest);
  }
  std::vector<Walk> walks(iterations(outer), walk_of(inner, views, lanes));
  for (int64_t turn = 0; turn < std::ssize(walks); ++turn) {
    const Offsets offsets = offsets_at(outer, turn);
    for (size_t i = 0; i < views.size(); ++i) walks[turn].operands[i].offset += static_cast<int>(offsets[i]);
  }
  return walks;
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

void emit_map(Assembler& assembler, int function, const View& a, const View& b, const Epilogue& epilogue,
              const View& y) {
  const bool is_rare = function == kPow || function == kMod || function == kFmod;
  const KernelVariant kernel{"map", format("FUNCTIONS={}", is_rare ? 2 : epilogue.functions()), {"epilogue.cl"}};
  const View& addend = epilogue.addends.empty() ? y : epilogue.addends.front();
  for (const auto& [space, operands] : walks_over({&y, &a, &b, &addend}, assembler.machine().width, true)) {
    const Ending end{
        operands[0], {operands[3]}, static_cast<int>(epilogue.addends.size()), epilogue.activation_parameters()};
    assembler.launch(kernel, work_for(assembler.machine(), space.items),
                     {a.address, b.address, y.address, epilogue.addend(0), {}},
                     Map{space, operands[1], operands[2], function, end});
  }
}

void emit_scalar(Assembler& assembler, const ScalarCall& call, const View& y) {
  const auto operand = [&](size_t index) { return &call.operands[index < call.operands.size() ? index : 0]; };
  const std::initializer_list<const View*> views{&y, operand(0), operand(1), operand(2)};
  const auto [fault, faults] = call.fault != nullptr ? assembler.fault(call.fault) : std::pair(0, Address());
  for (const Walk& walk : walks_over(views, 1)) {
    Scalar arguments{
        .space = walk.space, .function = call.function, .unary = parameters_of(call.unary), .fault = fault};
    for (size_t i = 0; i < views.size(); ++i) {
      arguments.operands[i] = walk.operands[i];
      arguments.types[i] = static_cast<int>(views.begin()[i]->type);
    }
    assembler.launch({"scalar", "", {"integers.cl"}}, work_for(assembler.machine(), walk.space.items),
                     {y.address, operand(0)->address, operand(1)->address, operand(2)->address, faults}, arguments);
  }
}

void copy(Assembler& assembler, const View& from, const View& to) {
  if (to.size() == 0 || from.coincides_with(to)) return;
  if (std::byte* target = assembler.host_data(to)) return copy_on_host(from, assembler.host_data(from), to, target);

  if (from.type != assembler.real() || to.type != assembler.real()) {
    emit_scalar(assembler, {.operands = {from}}, to);
  } else if (assembler.machine().is_tiled && emit_transpose(assembler, from, to)) {
    return;
  } else {
    emit_map(assembler, kFirstOperand, from, from, {}, to);
  }
  assembler.label_step(from.type == to.type ? "copy" : "convert");
}

View place_for_copy(Assembler& assembler, const View& source, ElementType type, const Ints& shape, const Order& order) {
  if (assembler.host_data(source) == nullptr) return assembler.temporary(type, shape, order);
  return View::dense(assembler.blank(type, shape).address, type, shape, order);
}

}  // namespace brink::gpu
