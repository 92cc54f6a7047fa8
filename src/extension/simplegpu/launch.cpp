#include "extension/simplegpu/launch.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "base/errors.h"
#include "base/numbers.h"
#include "extension/simplegpu/layer.h"

namespace brink::simplegpu {
namespace {

constexpr std::string_view kAxes = "BFYX";
using Kind = Argument::Kind;

enum class Fill : std::uint8_t { from_left, from_right };

/// A shape as B, F, Y and X. Past rank 4, Y is all the axes between F and X.
Ints four_sizes(Ints shape, Fill fill = Fill::from_left) {
  if (shape.size() > 4) return {shape[0], shape[1], product(Ints(shape.begin() + 2, shape.end() - 1)), shape.back()};
  shape.insert(fill == Fill::from_left ? shape.end() : shape.begin(), 4 - shape.size(), 1);
  return shape;
}

Ints axis_order(std::string_view layout) {
  Ints order;
  for (const char letter : layout) order.push_back(static_cast<int64_t>(kAxes.find(letter)));
  return order;
}

std::string_view opencl_type(ElementType type) {
  using enum ElementType;
  constexpr std::pair<ElementType, std::string_view> kNames[] = {
      {f32, "float"}, {f64, "double"}, {f16, "half"},   {i8, "char"},  {i16, "short"}, {i32, "int"},
      {i64, "long"},  {u8, "uchar"},   {u16, "ushort"}, {u32, "uint"}, {u64, "ulong"}, {boolean, "uchar"}};
  for (const auto& [element, name] : kNames) {
    if (element == type) return name;
  }
  throw Unsupported("OpenCL has no {}", type);
}

std::string array_define(const std::string& name, std::string_view type, const Ints& values) {
  std::string items;
  for (const int64_t value : values) items += format("{},", value);
  return format("#define {0} ({1} []){{ {2} }}\n#define {0}_SIZE {3}\n", name, type, items, values.size());
}

std::string tensor_defines(const std::string& name, ElementType type, const Ints& sizes, const std::string& layout) {
  Ints pitches(4);
  int64_t pitch = 1;
  for (auto letter = layout.rbegin(); letter != layout.rend(); ++letter) {
    pitches[kAxes.find(*letter)] = pitch;
    pitch *= sizes[kAxes.find(*letter)];
  }
  if (pitch > INT32_MAX) throw Unsupported("{} has more elements than an int can count", name);
  return format("#define {0}_TYPE {1}\n#define {0}_FORMAT_{2}\n#define {0}_OFFSET 0\n", name, opencl_type(type),
                layout) +
         array_define(name + "_DIMS", "int", sizes) + array_define(name + "_PITCHES", "int", pitches) +
         array_define(name + "_LOWER_PADDING", "int", Ints(4)) + array_define(name + "_UPPER_PADDING", "int", Ints(4));
}

std::string line_directive(const Place& place) {
  std::string quoted;
  for (const char c : place.file) {
    if (c == '"' || c == '\\' || c == '?') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return format("#line {} \"{}\"\n", place.line, quoted);
}

/// Drivers disagree on quoting, so a folder that would need it is left out.
std::string include_option(const SourceFile& file) {
  const size_t slash = file.path.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : file.path.substr(0, slash + 1);
  const bool is_plain = folder.find_first_of(" \t\n\"'\\") == std::string::npos;
  return is_plain && file.text.find("include") != std::string::npos ? " -I " + folder : "";
}

/// The model's text may become numbers and names in the kernel, but no code.
std::string attribute_as_source(const ops::CustomAttribute& attribute) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_ .,+-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (attribute.tensor) throw InvalidArgument("the attribute '{}' is a tensor; pass it with <Data>", attribute.name);
  if (!attribute.reals) {
    if (std::ranges::all_of(attribute.text, is_plain)) return attribute.text;
    throw InvalidArgument("the attribute '{}' holds more than numbers and names", attribute.name);
  }
  std::vector<std::string> items = *attribute.texts;
  for (size_t i = 0; i < items.size(); ++i) {
    const double value = (*attribute.reals)[i];
    if (!std::isfinite(value)) {
      items[i] = std::isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY";
    } else if (attribute.integers && attribute.kind != ops::CustomAttribute::Kind::real) {
      items[i] = std::to_string((*attribute.integers)[i]);
    }
  }
  return join(items, ",");
}

template <class Action>
auto at(const Place& place, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw with_context(error, to_string(place));
  }
}

class LaunchPlanner {
 public:
  LaunchPlanner(FactTable facts, const Node& node)
      : facts_(facts),
        node_(node),
        source_(*node.op.as<ops::Custom>()->source),
        layer_(*node.op.as<ops::Custom>()->gpu) {}

  Launch plan() const {
    Launch launch{.compiler_options = layer_.compiler_options, .entry = layer_.entry, .place = to_string(layer_.place)};
    for (const Buffer& buffer : layer_.buffers) {
      launch.arguments.push_back(at(buffer.place, [&] { return argument(buffer); }));
    }
    const auto [global, local] = work_sizes();
    launch.global = global;
    launch.local = local;

    launch.source = "#ifdef cl_khr_fp16\n#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#endif\n" +
                    array_define("GLOBAL_WORKSIZE", "size_t", global) +
                    array_define("LOCAL_WORKSIZE", "size_t", local) +
                    at(layer_.place, [&] { return buffer_defines(); });
    for (const Define& define : layer_.defines) {
      launch.source += line_directive(define.place) + at(define.place, [&] { return user_define(define); });
    }
    for (const SourceFile& file : layer_.sources) {
      launch.source += line_directive({file.path}) + file.text + "\n\n";
      launch.include_options += include_option(file);
    }
    return launch;
  }

 private:
  const ValueIds& values(Kind kind) const { return kind == Kind::input ? node_.inputs : node_.outputs; }

  Ints shape(Kind kind, size_t port) const {
    if (port >= values(kind).size() || !values(kind)[port]) {
      throw InvalidArgument("the node has no {} {}; they count from 0", kind == Kind::input ? "input" : "output", port);
    }
    return facts_.shape(values(kind)[port]).sizes();
  }

  std::vector<const Buffer*> buffers_of(Kind kind, size_t port) const {
    std::vector<const Buffer*> found;
    for (const Buffer& buffer : layer_.buffers) {
      if (buffer.kind == kind && buffer.port == port) found.push_back(&buffer);
    }
    return found;
  }

  /// A tensor attribute, or a list of numbers as f32. Empty if the node has neither.
  Tensor blob(const std::string& name) const {
    const ops::CustomAttribute* attribute = source_.find(name);
    if (attribute == nullptr) return {};
    return attribute->reals ? from_reals(ElementType::f32, {std::ssize(*attribute->reals)}, *attribute->reals)
                            : attribute->tensor;
  }

  /// Since IR version 10, a layer's weights and biases are its last inputs, which an older XML file does not list.
  size_t input_in_place_of(const std::string& name) const {
    std::vector<size_t> unlisted;
    for (size_t port = 0; port < node_.inputs.size(); ++port) {
      if (node_.inputs[port] && buffers_of(Kind::input, port).empty()) unlisted.push_back(port);
    }
    const bool has_weights = std::ranges::count(layer_.buffers, "weights", &Buffer::blob) > 0;
    const size_t position = name == "biases" && has_weights ? 1 : 0;
    if ((name != "weights" && name != "biases") || position >= unlisted.size()) {
      throw InvalidArgument("the node has no blob or tensor attribute named '{}'", name);
    }
    return unlisted[position];
  }

  Argument argument(const Buffer& buffer) const {
    Argument result{buffer.kind, buffer.port};
    if (buffer.kind == Kind::data) {
      if (const Tensor data = blob(buffer.blob))
        return {.kind = Kind::data, .sizes = {1, 1, 1, data.size()}, .data = data};
      result = {Kind::input, input_in_place_of(buffer.blob)};
    }
    result.sizes = four_sizes(shape(result.kind, result.port));
    if (buffer.layout != kAxes) result.permutation = axis_order(buffer.layout);
    return result;
  }

  std::string port_defines(Kind kind, size_t port) const {
    const std::vector<const Buffer*> buffers = buffers_of(kind, port);
    if (kind == Kind::output && buffers.size() != 1) {
      throw InvalidArgument("the node's output {} needs one <Tensor>, and has {}", port, buffers.size());
    }
    const std::string layout = buffers.empty() ? std::string(kAxes) : buffers[0]->layout;
    if (std::ranges::count(buffers, layout, &Buffer::layout) != std::ssize(buffers)) {
      throw InvalidArgument("input {} is listed in two formats", port);
    }
    return tensor_defines(format("{}{}", kind == Kind::input ? "INPUT" : "OUTPUT", port),
                          facts_.element(values(kind)[port]), four_sizes(shape(kind, port)), layout);
  }

  std::string buffer_defines() const {
    std::string text;
    for (const Kind kind : {Kind::input, Kind::output}) {
      for (size_t port = 0; port < values(kind).size(); ++port)
        text += values(kind)[port] ? port_defines(kind, port) : "";
    }
    // As in OpenVINO, blobs follow the inputs in the order of their names.
    std::set<std::string> names;
    for (const Buffer& buffer : layer_.buffers) {
      if (buffer.kind == Kind::data && blob(buffer.blob)) names.insert(buffer.blob);
    }
    size_t count = node_.inputs.size();
    for (const std::string& name : names) {
      const Tensor data = blob(name);
      text += tensor_defines(format("INPUT{}", count++), data.type(), {1, 1, 1, data.size()}, std::string(kAxes));
    }
    return text + format("#define NUM_INPUTS {}\n", count);
  }

  std::string user_define(const Define& define) const {
    const ops::CustomAttribute* attribute = define.param.empty() ? nullptr : source_.find(define.param);
    const std::string value = attribute != nullptr ? attribute_as_source(*attribute) : define.fallback;
    if (define.array_of.empty()) return format("#define {} {}\n", define.name, value);
    return format("#define {} ({}[]) {{{}}}\n", define.name, define.array_of, value);
  }

  static Ints evaluated(const WorkSizes& sizes, const Ints& variables) {
    Ints results;
    for (const Formula& formula : sizes.formulas) {
      try {
        results.push_back(formula.evaluate(variables));
        if (results.back() < 1) throw InvalidArgument("it gives {}", results.back());
      } catch (const Error& error) {
        throw InvalidArgument("{}: the formula '{}' is wrong where B, F, Y and X are {}: {}", sizes.place,
                              formula.text(), variables, error.what());
      }
    }
    return results;
  }

  std::pair<Ints, Ints> work_sizes() const {
    // OpenVINO takes an input's sizes from the right, though it takes an output's from the left.
    const Ints variables = at(layer_.global.place, [&] {
      return layer_.sizing_input ? four_sizes(shape(Kind::input, *layer_.sizing_input), Fill::from_right)
                                 : four_sizes(shape(Kind::output, 0));
    });
    Ints global = evaluated(layer_.global, variables);
    Ints local = evaluated(layer_.local, variables);
    if (local.empty()) return {global, local};
    global.resize(std::max(global.size(), local.size()), 1);
    local.resize(global.size(), 1);
    if (!std::ranges::equal(global, local, [](int64_t whole, int64_t part) { return whole % part == 0; })) {
      throw InvalidArgument(
          "{}: the local sizes {} do not divide the global sizes {}\n"
          "  hint: round up, as in ((X+31)/32)*32, and let the kernel skip the surplus",
          layer_.local.place, local, global);
    }
    return {global, local};
  }

  FactTable facts_;
  const Node& node_;
  const ops::SourceOperator& source_;
  const Layer& layer_;
};

}  // namespace

Launch plan_launch(FactTable facts, const Node& node) { return LaunchPlanner(facts, node).plan(); }

}  // namespace brink::simplegpu
