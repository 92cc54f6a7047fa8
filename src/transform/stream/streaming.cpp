// Turns a graph for a whole sequence into one that takes a chunk of frames at each step, and keeps the past as state.
//
// A Walk (walk.h) visits the nodes in order. Each tensor with a time axis becomes a Flow (timeline.h): a chunk of it,
// which lags the input by a delay, and whose total Length (length.h) is a function of the input's. A rule (rules.h)
// makes a node's output flows from its input flows, and asks the Timeline for the histories and masks that it needs.
//
// The graph is walked several times. The first walks find the period, the fewest input frames that give every tensor a
// whole number of them: a stride that does not divide it throws Misfit, and the walk starts again with a longer one.
// Two more use the real chunk: one to learn how deep each history must be, and one to build.
#include "transform/stream/streaming.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "base/json/json.h"
#include "graph/liveness.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"
#include "graph/rewrite.h"
#include "ops/elementwise/binary.h"
#include "ops/movement/shape_of.h"
#include "transform/integer/dynamic.h"
#include "transform/simplify/rules.h"
#include "transform/stream/hints.h"
#include "transform/stream/walk.h"

namespace brink::stream {
namespace {

constexpr int64_t kLongestChunk = int64_t{1} << 22;
constexpr int64_t kLongestPeriod = int64_t{1} << 16;
/// Tells the optimiser that time is not an axis that broadcasts or can be squeezed.
constexpr int64_t kLeastSymbolicLength = 2;

bool has_axis(const Shape& shape, int64_t axis) {
  return shape.is_ranked() && axis < std::ssize(shape.dims()) && axis >= -std::ssize(shape.dims());
}

/// The inputs that an axis without a name is meant for.
std::vector<size_t> inputs_with_axis(const Graph& graph, int64_t axis) {
  std::vector<size_t> all;
  std::vector<size_t> open;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const Shape& shape = graph.shape(graph.inputs()[index].value);
    if (!has_axis(shape, axis) && graph.inputs().size() > 1) continue;
    all.push_back(index);
    if (has_axis(shape, axis) && !shape[Axis(axis).in(shape.rank())].is_known()) open.push_back(index);
  }
  if (all.empty()) throw InvalidArgument("no input has an axis {}", axis);
  return open.empty() ? all : open;
}

Walk::Input streamed_input(const Graph& graph, size_t index, int64_t axis) {
  const Port& port = graph.inputs()[index];
  const Shape& shape = graph.shape(port.value);
  if (!shape.is_ranked()) {
    throw InvalidArgument("input '{}' has no shape\n  hint: give it one with {}, and -1 for time", port.name,
                          Remedy::input_shape);
  }
  if (!has_axis(shape, axis)) {
    throw InvalidArgument("input '{}' is {}, so it has no axis {}", port.name, graph.fact(port.value).type, axis);
  }
  const size_t time = Axis(axis).in(shape.rank());
  if (shape[time] == 0) throw InvalidArgument("input '{}' has no frames along axis {}", port.name, axis);
  return {.index = index, .axis = time, .fixed_length = shape[time].known()};
}

std::vector<Walk::Input> streamed_inputs(const Graph& graph, const std::vector<TimeAxis>& axes) {
  if (axes.empty()) throw InvalidArgument("no time axis is named");
  std::vector<Walk::Input> inputs;
  for (const auto& [name, axis] : axes) {
    std::vector<size_t> indices = name.empty() ? inputs_with_axis(graph, axis) : std::vector<size_t>{};
    for (size_t index = 0; index < graph.inputs().size() && !name.empty(); ++index) {
      if (graph.inputs()[index].name == name) indices.push_back(index);
    }
    if (indices.empty()) throw InvalidArgument("the model has no input '{}'", name);
    for (const size_t index : indices) {
      if (std::any_of(inputs.begin(), inputs.end(), [&](const Walk::Input& input) { return input.index == index; })) {
        throw InvalidArgument("input '{}' is given two time axes", graph.inputs()[index].name);
      }
      inputs.push_back(streamed_input(graph, index, axis));
    }
  }
  if (std::any_of(inputs.begin(), inputs.end(), [](const Walk::Input& input) { return !input.fixed_length; })) {
    for (Walk::Input& input : inputs) input.fixed_length.reset();
  }
  return inputs;
}

/// With time as its only open size, and its constants folded. The optimiser's other rules wait until after streaming:
/// at a fixed length they would bake in more of it.
Graph prepared(const Graph& whole, const std::vector<Walk::Input>& streamed) {
  std::vector<Fact> facts;
  for (size_t index = 0; index < whole.inputs().size(); ++index) {
    const Port& port = whole.inputs()[index];
    TensorType type = whole.fact(port.value).type;
    const auto input =
        std::find_if(streamed.begin(), streamed.end(), [&](const Walk::Input& i) { return i.index == index; });
    Dims dims = type.shape.is_ranked() ? type.shape.dims() : Dims{Dim::unknown(), Dim::unknown()};
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (input != streamed.end() && axis == input->axis) {
        if (!input->fixed_length) dims[axis] = Dim::symbol("T", kLeastSymbolicLength);
      } else if (!dims[axis].is_known()) {
        // The batch comes first, or second where time does.
        if (axis != (input != streamed.end() && input->axis == 0 && dims.size() > 2 ? 1 : 0)) {
          throw InvalidArgument(
              "input '{}' is {}, but only time and the batch may be open in a stream\n  hint: fix the other sizes with "
              "{}",
              port.name, type, Remedy::input_shape);
        }
        dims[axis] = 1;
      }
    }
    type.shape = dims;
    facts.push_back({type});
  }
  const Rule rules[] = {simplification::inline_known_branch};
  return rewrite(expand_dynamic(specialized(whole, facts)), rules);
}

/// At a fixed length, arithmetic on the length itself folds to a constant that the walk cannot tell from any other.
/// With time open it shows, as an operand that follows from shapes alone and has no time axis.
std::optional<OnlyLength> length_in_arithmetic(const Graph& whole, std::vector<Walk::Input> streamed) {
  const std::optional<int64_t> frames = streamed.front().fixed_length;
  const auto reads_shape = [](const Node& node) { return node.op.is<ops::ShapeOf>(); };
  if (!frames || std::ranges::none_of(whole.nodes(), reads_shape)) return std::nullopt;
  for (Walk::Input& input : streamed) input.fixed_length.reset();
  Graph open;
  try {
    open = prepared(whole, streamed);
  } catch (const Error&) {
    return std::nullopt;  // Baked sizes keep it from opening.
  }
  std::vector<bool> has_data(open.value_count());
  for (const Port& port : open.inputs()) has_data[port.value.index] = true;
  const auto is_data = [&](ValueId value) -> bool { return value && has_data[value.index]; };
  std::vector<bool> counts_frames(open.value_count());
  const auto is_length = [&](ValueId value) { return value && counts_frames[value.index]; };
  for (const Node& node : open.nodes()) {
    if (reads_shape(node) || std::ranges::none_of(node.inputs, is_data)) {
      // The later inputs of other operators are sizes and positions, which do not become elements.
      const bool counts =
          reads_shape(node) || (node.op.is<ops::Binary>() ? std::ranges::any_of(node.inputs, is_length)
                                                          : !node.inputs.empty() && is_length(node.inputs[0]));
      for (const ValueId output : node.outputs)
        counts_frames[output.index] = counts && open.constant(output) == nullptr && open.shape(output).is_static();
      continue;
    }
    for (const ValueId output : node.outputs) has_data[output.index] = true;
    if (!node.op.is<ops::Binary>() || std::ranges::none_of(node.inputs, is_length)) continue;
    return OnlyLength{0, *frames,
                      format("{} computes with the length, so the stream is exact when '{}' has the {} frames that it "
                             "was exported with",
                             describe(node), whole.inputs()[streamed.front().index].name, *frames)};
  }
  return std::nullopt;
}

/// Finds the periods of the inputs, by walking until no stride or join objects to them.
std::unique_ptr<Walk> walk_one_period(const Graph& graph, Walk::Setup& setup) {
  for (;;) {
    setup.history_depths.clear();
    auto walk = std::make_unique<Walk>(graph, setup);
    try {
      walk->run();
      return walk;
    } catch (const Misfit& misfit) {
      // What was found after a blocker rests on guesses.
      if (misfit.changes_ratios || !walk->blockers().empty()) setup.masks.reset();
      int64_t common = 0;
      for (size_t i = 0; i < setup.inputs.size(); ++i) {
        int64_t& period = setup.inputs[i].period;
        period = checked_multiply(period, misfit.factors[i]);
        common = std::gcd(common, period);
      }
      for (Walk::Input& input : setup.inputs) {
        if (misfit.changes_ratios) input.period /= common;
        if (input.period > kLongestPeriod)
          throw Unsupported("the strides need a chunk of over {} frames", kLongestPeriod);
      }
    }
  }
}

/// A step would draw other numbers than the whole sequence does, even where they do not follow time.
void refuse_random_numbers(const Graph& graph) {
  std::vector<std::string> nodes;
  for (const Node& node : graph.nodes()) {
    if (ops::draws_random_numbers(node.op)) nodes.push_back(format("{} draws random numbers", describe(node)));
  }
  if (nodes.empty()) return;
  throw Unsupported(
      "cannot stream exactly\n  {}\n  hint: stream the part after it, or feed the noise in, by cutting with {}",
      join(nodes, "\n  "), Remedy::inputs);
}

/// A tensor's name stands for the node that computes it.
std::map<std::string, int64_t> windows_by_node(const Graph& graph, const std::map<std::string, int64_t>& windows) {
  std::map<std::string, int64_t> by_node;
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) {
    for (const Origin& origin : node.origins) names.push_back(origin.name);
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (const auto& [name, frames] : windows) {
    if (frames < 1 || frames > kLongestChunk) {
      throw InvalidArgument("the window of '{}' must have from 1 to {} frames, not {}", name, kLongestChunk, frames);
    }
    const std::optional<ValueId> tensor = find_value(graph, name);
    const Node* producer = tensor ? graph.producer(*tensor) : nullptr;
    const bool is_node = std::find(names.begin(), names.end(), name) != names.end();
    if (is_node || (producer != nullptr && !producer->origins.empty())) {
      by_node[is_node ? name : producer->origins.front().name] = frames;
      continue;
    }
    const std::vector<std::string> nearest = nearest_names(name, names);
    throw InvalidArgument("the model has no node '{}' to give a window{}", name,
                          nearest.empty() ? "" : format("\n  hint: did you mean {}?", quoted_list(nearest)));
  }
  return by_node;
}

/// A graph that has been walked with the fewest frames that fit its strides.
struct Survey {
  Survey(const Graph& whole, const StreamOptions& options, std::vector<Walk::Input> inputs)
      : setup{std::move(inputs), 1, {}, options.length}, graph(prepared(whole, setup.inputs)) {
    ops::refuse(ops::unsupported_nodes(graph));
    refuse_random_numbers(graph);
    setup.windows = windows_by_node(graph, options.windows);
    walk = walk_one_period(graph, setup);
  }
  Survey(const Survey&) = delete;
  Survey& operator=(const Survey&) = delete;
  ~Survey() = default;

  Walk::Setup setup;
  Graph graph;
  std::unique_ptr<Walk> walk;
};

void refuse_unused_windows(const Survey& survey) {
  for (const auto& [name, frames] : survey.setup.windows) {
    if (!survey.walk->windows_used().contains(name)) {
      throw InvalidArgument("node '{}' does not mix the frames of a stream, so it cannot take a window", name);
    }
  }
}

std::vector<Blocker> find_blockers(const Graph& whole, const StreamOptions& options) {
  const Survey survey(whole, options, streamed_inputs(whole, options.axes));
  refuse_unused_windows(survey);
  return survey.walk->blockers();
}

void refuse_blockers(const Graph& whole, const StreamOptions& options, const Survey& survey) {
  if (survey.walk->blockers().empty()) return;
  std::vector<std::string> axes;
  for (const Walk::Input& input : survey.setup.inputs) {
    axes.push_back(format("axis {} of input '{}'", input.axis, whole.inputs()[input.index].name));
  }
  throw Unsupported("cannot stream along {}\n  {}", join(axes, " and "),
                    join(with_tried_hints(whole, options, survey.walk->blockers(), find_blockers), "\n  "));
}

/// Notes on the baked lengths whether leaving time open is a way past them.
void try_open_time(const Graph& whole, const StreamOptions& options, std::vector<Walk::Input> inputs,
                   std::set<OnlyLength>& lengths) {
  if (lengths.empty()) return;
  for (Walk::Input& input : inputs) input.fixed_length.reset();
  try {
    if (!Survey(whole, options, std::move(inputs)).walk->blockers().empty()) return;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::cancelled) throw;
    return;
  }
  for (OnlyLength only : std::exchange(lengths, {})) {
    only.opens = true;
    lengths.insert(only);
  }
}

int64_t periods_in(std::optional<int64_t> chunk, int64_t period) {
  if (!chunk) return 1;
  if (*chunk < 1 || *chunk > kLongestChunk) {
    throw InvalidArgument("a chunk must have from 1 to {} frames, not {}", kLongestChunk, *chunk);
  }
  if (*chunk % period == 0) return *chunk / period;
  const int64_t above = std::min(round_up(*chunk, period), kLongestChunk / period * period);
  throw InvalidArgument(
      "a chunk of {} frames does not fit the model's strides, which need a multiple of {}\n  hint: the "
      "nearest that fit{} {}",
      *chunk, period,
      above > period ? Hint(" are {} and", Remedy{Remedy::chunk, {std::to_string(above - period)}}) : Hint("s is"),
      Remedy{Remedy::chunk, {std::to_string(above)}});
}

std::string delays_as_json(const std::vector<StreamPort>& outputs) {
  Json::Members delays;
  for (const StreamPort& output : outputs) delays.emplace_back(output.name, output.delay);
  return Json::object(delays).compact();
}

Schedule schedule_of(const Graph& graph, const Walk::Setup& setup, Walk& walk) {
  Timeline& timeline = walk.timeline();
  Schedule schedule{.rules = timeline.rules()};
  StreamInfo& info = schedule.info;
  info.chunk = timeline.inputs()[0].chunk;
  info.assumptions = schedule.rules.assumptions;
  for (const Alignment& alignment : schedule.rules.alignments) info.assumptions.push_back(alignment.assumption);
  for (const OnlyLength& only : schedule.rules.only) {
    if (only.input == 0 && setup.expected_length.value_or(only.frames) != only.frames)
      only.refuse(*setup.expected_length);
    info.assumptions.push_back(only.assumption);
  }
  for (const Port& port : graph.inputs()) info.inputs.push_back({port.name});
  for (size_t i = 0; i < setup.inputs.size(); ++i) {
    const Walk::Input& input = setup.inputs[i];
    info.inputs[input.index].axis = input.axis;
    info.inputs[input.index].frames = timeline.inputs()[i].chunk;
    schedule.inputs.push_back({input.index});
    for (const State& state : walk.target().states()) {
      if (state.read == timeline.inputs()[i].filler) schedule.inputs.back().filler_state = state.name;
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    StreamPort& port = info.outputs.emplace_back(StreamPort{graph.outputs()[i].name});
    const std::optional<Flow>& flow = walk.outputs()[i];
    schedule.output_lengths.push_back(flow ? flow->length : Length{});
    if (!flow) continue;
    port = {port.name, flow->axis, timeline.frames(*flow), flow->delay, flow->kind == Flow::Kind::so_far};
    info.latency = std::max(info.latency, ceil_div(checked_multiply(port.delay, info.chunk), port.frames));
  }
  return schedule;
}

}  // namespace

StreamingGraph make_streaming(const Graph& whole, const StreamOptions& options) {
  if (!whole.states().empty()) {
    throw InvalidArgument(
        "the model has state already, such as '{}', so it is not one for a whole sequence\n  hint: step "
        "it as it is, without naming a time axis",
        whole.states().front().name);
  }
  if (options.length.value_or(0) < 0) throw InvalidArgument("a stream cannot have {} frames", *options.length);
  Survey survey(whole, options, streamed_inputs(whole, options.axes));
  auto& [setup, graph, walk] = survey;
  refuse_blockers(whole, options, survey);
  refuse_unused_windows(survey);
  setup.periods_per_chunk = periods_in(options.chunk, setup.inputs[0].period);
  // The first of these finds how deep each history must be.
  setup.history_depths.clear();
  for (int pass = 0; pass < 2; ++pass) {
    walk = std::make_unique<Walk>(graph, setup);
    walk->run();
    refuse_blockers(whole, options, survey);
  }

  if (const auto only = length_in_arithmetic(whole, setup.inputs)) walk->timeline().rules().only.insert(*only);
  try_open_time(whole, options, setup.inputs, walk->timeline().rules().only);
  StreamingGraph result{without_unread_state(walk->target()), schedule_of(graph, setup, *walk)};
  for (Schedule::Input& input : result.schedule.inputs) {
    const auto is_filler = [&](const State& state) { return state.name == input.filler_state; };
    if (std::none_of(result.graph.states().begin(), result.graph.states().end(), is_filler)) input.filler_state.clear();
  }
  result.graph.info.metadata["brink.delay"] = delays_as_json(result.schedule.info.outputs);
  // No Stream is there to refuse another length once the form is saved, so the file says which it takes.
  const Schedule& schedule = result.schedule;
  if (!schedule.info.assumptions.empty()) {
    result.graph.info.metadata["brink.assumptions"] = join(schedule.info.assumptions, "; ");
  }
  if (!schedule.rules.only.empty()) {
    result.graph.info.metadata["brink.length"] = std::to_string(schedule.rules.only.begin()->frames);
  }
  return result;
}

}  // namespace brink::stream
