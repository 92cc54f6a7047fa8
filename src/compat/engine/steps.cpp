#include "compat/engine/steps.h"

#include <algorithm>
#include <cmath>

#include "api/in_file.h"
#include "api/model_access.h"
#include "base/numbers.h"
#include "compat/engine/values.h"
#include "graph/copier.h"
#include "graph/operators/build.h"
#include "ops/vision/resize.h"

namespace brink::compat {
namespace {

using ov::preprocess::ColorFormat;
using ov::preprocess::ResizeAlgorithm;

ov::Layout first_of(std::initializer_list<ov::Layout> layouts) {
  const auto* const found = std::ranges::find_if_not(layouts, &ov::Layout::empty);
  return found == layouts.end() ? ov::Layout() : *found;
}

ov::Layout last_conversion(const PortSteps& port) {
  ov::Layout layout;
  for (const PortSteps::Step& step : port.steps) {
    if (const auto* target = std::get_if<ov::Layout>(&step)) layout = first_of({*target, layout});
  }
  return layout;
}

/// Pixels are sampled at their centres. Pillow's filters widen where they shrink, and leave out what lies past an edge.
ops::Resize resize_of(ResizeAlgorithm algorithm) {
  using enum ops::Resize::Mode;
  switch (algorithm) {
    case ResizeAlgorithm::RESIZE_LINEAR:
      return {.mode = linear};
    case ResizeAlgorithm::RESIZE_CUBIC:
      return {.mode = cubic};
    case ResizeAlgorithm::RESIZE_BILINEAR_PILLOW:
      return {.mode = linear, .exclude_outside = true, .antialias = true};
    case ResizeAlgorithm::RESIZE_BICUBIC_PILLOW:
      return {.mode = cubic, .cubic_a = -0.5F, .exclude_outside = true, .antialias = true};
    default:
      return {.mode = nearest};
  }
}

/// A tensor on its way through the steps of one port.
class StepWalk {
 public:
  /// `goal` and `goal_layout` are what the steps lead to.
  StepWalk(Graph& graph, std::string port, ValueId start, ov::Layout layout, TensorType goal, ov::Layout goal_layout)
      : b_(graph),
        port_(std::move(port)),
        x_(start),
        layout_(std::move(layout)),
        goal_(std::move(goal)),
        goal_layout_(std::move(goal_layout)) {}

  /// It ends in the goal's layout, and in `last_type` if there is one.
  ValueId run(const PortSteps& port, std::optional<ElementType> last_type) {
    colors_ = port.colors;
    for (const PortSteps::Step& step : port.steps) std::visit([&](const auto& one) { apply(one); }, step);
    if (last_type) apply(ov_type(*last_type));
    apply(ov::Layout());
    return x_;
  }

 private:
  /// The nodes from now on are a source node of that name.
  void begin(const std::string& step, const std::string& op) {
    const Origin origin{port_ + "/" + step, op};
    b_.set_origins({origin});
    Origins& known = b_.graph().info.source_nodes;
    if (std::ranges::count(known, origin) == 0) known.push_back(origin);
  }

  size_t axis(const std::string& name) const { return axis_in(layout_, name, b_.rank(x_)); }

  void apply(const ov::element::Type& type) {
    const ElementType wanted = type.is_dynamic() ? goal_.element : element_type(type);
    if (wanted == b_.element(x_)) return;
    begin("type", "Cast");
    x_ = ops::cast(b_, x_, wanted);
  }

  void apply(const ov::Layout& layout) {
    const ov::Layout wanted = first_of({layout, goal_layout_, layout_});
    if (wanted == layout_) return;
    const Ints order = permutation(std::exchange(layout_, wanted), wanted, b_.rank(x_));
    if (is_identity_permutation(order)) return;
    begin("layout", "Transpose");
    x_ = ops::transpose(b_, x_, order);
  }

  void apply(ColorFormat colors) {
    if (!colors_) throw InvalidArgument("convert_color() needs tensor().set_color_format()");
    if (std::exchange(colors_, colors) != colors) apply(PortSteps::ReverseChannels{});
  }

  void apply(const PortSteps::ReverseChannels& /*step*/) {
    const size_t channels = axis("C");
    begin("reverse_channels", "Gather");
    if (const auto count = b_.shape(x_)[channels].known()) {
      Ints order = first_integers(*count);
      std::ranges::reverse(order);
      x_ = ops::gather(b_, x_, ops::integers(b_, order), static_cast<int64_t>(channels));
    } else {
      x_ = ops::slice(b_, x_, static_cast<int64_t>(channels), -1, INT64_MIN, -1);
    }
  }

  /// Makes the tensor one of floats, and returns a constant that applies the values along its channels.
  ValueId per_channel(std::string_view step, const std::vector<float>& values) {
    if (!is_float(b_.element(x_))) {
      if (!is_float(goal_.element))
        throw InvalidArgument("{}() needs floats\n  hint: add convert_element_type()", step);
      apply(ov::element::dynamic);
    }
    if (values.size() == 1) return ops::scalar_like(b_, x_, values[0]);
    const size_t channels = axis("C");
    if (provably_different(b_.shape(x_)[channels], std::ssize(values))) {
      throw InvalidArgument("{}() has {} values for {} channels", step, values.size(), b_.shape(x_)[channels]);
    }
    Ints sizes(b_.rank(x_), 1);
    sizes[channels] = std::ssize(values);
    return b_.constant(from_reals(b_.element(x_), sizes, std::vector<double>(values.begin(), values.end())));
  }

  void apply(const PortSteps::Mean& step) {
    const ValueId mean = per_channel("mean", step.values);
    begin("mean", "Sub");
    x_ = ops::sub(b_, x_, mean);
  }

  void apply(const PortSteps::Scale& step) {
    const ValueId scale = per_channel("scale", step.values);
    begin("scale", "Div");
    x_ = ops::div(b_, x_, scale);
  }

  void apply(const PortSteps::Resize& step) {
    ops::Resize op = resize_of(step.algorithm);
    Ints sizes;
    for (const std::string name : {"H", "W"}) {
      op.axes.push_back(static_cast<int64_t>(axis(name)));
      const auto size = step.size ? (*step.size)[name == "W"].get_max_length()
                                  : goal_.shape[axis_in(goal_layout_, name, goal_.shape.rank())].known();
      if (size.value_or(0) < 1) throw InvalidArgument("resize() needs a height and a width, of its own or the model's");
      sizes.push_back(*size);
    }
    begin("resize", "Resize");
    const ElementType type = b_.element(x_);
    x_ = b_.emit(op, {is_float(type) ? x_ : ops::cast(b_, x_, ElementType::f32), {}, {}, ops::integers(b_, sizes)});
    if (is_float(type)) return;
    x_ = ops::unary(b_, ops::Unary::Function::round, x_);
    if (op.mode == ops::Resize::Mode::cubic) {  // It overshoots.
      const float count = std::exp2(8.0F * static_cast<float>(size_of(type)));
      const float least = to_string(type).starts_with('i') ? -count / 2 : 0;
      x_ = ops::unary(b_, ops::Unary::Function::clip, x_, least, least + count - 1);
    }
    x_ = ops::cast(b_, x_, type);
  }

  void apply(const PortSteps::Crop& step) {
    if (step.begin.size() != b_.rank(x_) || step.end.size() != b_.rank(x_)) {
      throw InvalidArgument("crop() needs a beginning and an end for each of {} axes", b_.rank(x_));
    }
    begin("crop", "Slice");
    for (int64_t i = 0; i < std::ssize(step.begin); ++i) x_ = ops::slice(b_, x_, i, step.begin[i], step.end[i]);
  }

  Builder b_;
  std::string port_;
  ValueId x_;
  ov::Layout layout_;
  std::optional<ColorFormat> colors_;
  TensorType goal_;
  ov::Layout goal_layout_;
};

/// Where the model does not know its input's rank, the caller's shape or layout tells.
Shape ranked(const Shape& shape, const PortSteps& port) {
  if (shape.is_ranked()) return shape;
  if (port.shape) return Shape::unknown(port.shape->size());
  const std::vector<std::string>& axes = axes_of(port.layout);
  return axes.empty() || std::ranges::count(axes, "...") > 0 ? shape : Shape::unknown(axes.size());
}

/// The model's shape in the caller's layout, with the sizes that the caller gives.
Shape callers_shape(const Shape& inner, const PortSteps& port) {
  if (!inner.is_ranked()) return inner;
  const size_t rank = inner.rank();
  Ints order = first_integers(rank);
  ov::Layout layout = port.layout;
  bool changes_size = false;
  const auto move_to = [&](const ov::Layout& target) {
    const ov::Layout wanted = first_of({target, port.model_layout, layout});
    order = permuted(order, permutation(std::exchange(layout, wanted), wanted, rank));
  };
  for (const PortSteps::Step& step : port.steps) {
    if (const auto* target = std::get_if<ov::Layout>(&step)) move_to(*target);
    changes_size |= std::holds_alternative<PortSteps::Resize>(step) || std::holds_alternative<PortSteps::Crop>(step);
  }
  move_to(port.model_layout);

  Dims dims = permuted(inner.dims(), inverse_permutation(order));
  const auto give = [&](size_t axis, const ov::Dimension& size) {
    if (size.is_static() || changes_size) dims[axis] = size.is_static() ? Dim(size.get_length()) : Dim::unknown();
  };
  if (port.shape && port.shape->size() != rank) throw InvalidArgument("it cannot be {}", port.shape->to_string());
  for (size_t axis = 0; port.shape && axis < rank; ++axis) give(axis, (*port.shape)[static_cast<int64_t>(axis)]);
  if (port.picture) {
    give(axis_in(port.layout, "H", rank), (*port.picture)[0]);
    give(axis_in(port.layout, "W", rank), (*port.picture)[1]);
  }
  return dims;
}

/// Adds the caller's input, and returns what the model reads.
ValueId input_through(Graph& graph, const std::string& name, TensorType inner, const PortSteps& port) {
  inner.shape = ranked(inner.shape, port);
  const ElementType type = port.type.is_dynamic() ? inner.element : element_type(port.type);
  const ValueId given = graph.add_input(name, {type, callers_shape(inner.shape, port)});
  const ValueId x = StepWalk(graph, name, given, port.layout, inner, port.model_layout).run(port, inner.element);
  if (compatible(graph.shape(x), inner.shape)) return x;
  throw InvalidArgument("the steps give it {}\n  hint: check the layouts, or add preprocess().resize()",
                        graph.shape(x));
}

ValueId output_through(Graph& graph, const std::string& name, ValueId y, const PortSteps& port) {
  const auto type = port.type.is_dynamic() ? std::nullopt : std::optional(element_type(port.type));
  const TensorType goal{type.value_or(graph.element(y)), Shape::unranked()};
  return StepWalk(graph, name, y, port.model_layout, goal, port.layout).run(port, type);
}

Graph with_steps(const Graph& graph, const StepsByPort& inputs, const StepsByPort& outputs) {
  const auto at_port = [&](Side side, const Port& port, const auto& work) {
    try {
      return work();
    } catch (const Error& error) {
      throw with_context(error, format("{} '{}', {}", side, port.name, graph.fact(port.value).type));
    }
  };
  Graph result;
  Copier copier(graph, result);
  result.info = graph.info;
  for (const Port& port : graph.inputs()) {
    const TensorType& type = graph.fact(port.value).type;
    const auto steps = inputs.find(port.name);
    copier.bind(port.value, at_port(Side::input, port, [&] {
                  return steps == inputs.end() ? result.add_input(port.name, type)
                                               : input_through(result, port.name, type, steps->second);
                }));
  }
  for (const State& state : graph.states()) copier.copy_state(state);
  for (const Node& node : graph.nodes()) copier.copy(node);
  for (const Port& port : graph.outputs()) {
    const ValueId y = copier(port.value);
    const auto steps = outputs.find(port.name);
    result.add_output(port.name, at_port(Side::output, port, [&] {
                        return steps == outputs.end() ? y : output_through(result, port.name, y, steps->second);
                      }));
  }
  for (const State& state : graph.states()) result.write_state(copier(state.read), copier(state.write));
  return result;
}

/// Fills in the layouts that the program has left unsaid.
void settle_layouts(Side side, const ov::Layout& own, PortSteps& port) {
  port.model_layout = first_of({port.model_layout, own});
  if (side == Side::output) {
    port.layout = first_of({port.layout, last_conversion(port), port.model_layout});
    return;
  }
  if (!port.layout.empty()) port.model_layout = first_of({port.model_layout, last_conversion(port), port.layout});
  // In OpenVINO, a colour format implies a layout.
  port.layout = first_of({port.layout, port.colors ? "NHWC" : "", port.model_layout});
}

}  // namespace

void add_steps(Network& network, StepsByPort inputs, StepsByPort outputs) {
  const auto for_each_port = [&](const auto& visit) {
    for (const Side side : {Side::input, Side::output}) {
      StepsByPort& all = side == Side::input ? inputs : outputs;
      for (const auto& node : network.ports()[side].nodes()) {
        if (const auto steps = all.find(node->get_name()); steps != all.end()) visit(side, *node, steps->second);
      }
    }
  };
  for_each_port([](Side side, PortNode& node, PortSteps& port) { settle_layouts(side, node.get_layout(), port); });
  network.change([inputs, outputs](const Model& model) {
    return in_file(ModelAccess::path(model), [&] {
      return ModelAccess::with_graph(model, with_steps(ModelAccess::graph(model), inputs, outputs));
    });
  });
  for_each_port([](Side /*side*/, PortNode& node, PortSteps& port) { node.set_layout(port.layout); });
}

}  // namespace brink::compat
