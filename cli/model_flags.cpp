#include "model_flags.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/errors.h"
#include "console.h"
#include "device_flags.h"
#include "flag_syntax.h"
#include "offload_flags.h"

namespace brink::cli {
namespace {

constexpr std::int64_t kLargestBatch = 1 << 24;

/// Calls `use` on each value of the flag, and puts the flag's name in front of any error.
template <class Use>
void for_each_value(const Arguments& arguments, std::string_view flag, Use use) {
  for (const std::string& value : arguments.all(flag)) {
    try {
      use(value);
    } catch (const Error& error) {
      throw with_context(error, flag);
    }
  }
}

/// The Model Optimizer separates paths by commas.
std::vector<std::string> paths_in(const std::string& text) {
  std::vector<std::string> paths = access(text.c_str(), F_OK) == 0 ? std::vector{text} : split(text, ',');
  std::erase(paths, "");
  return paths;
}

std::vector<std::string> names_of(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) names.push_back(tensor.name);
  return names;
}

bool has_tensor(const std::vector<TensorInfo>& tensors, std::string_view name) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [&](const TensorInfo& tensor) { return tensor.name == name || tensor.name + ":0" == name; });
}

InputChoice& choice_named(std::vector<InputChoice>& choices, const std::string& name) {
  const auto found = std::find_if(choices.begin(), choices.end(), [&](const auto& one) { return one.name == name; });
  return found != choices.end() ? *found : choices.emplace_back(InputChoice{name});
}

void add_shapes(std::vector<InputChoice>& choices, std::string_view text) {
  auto shapes = parse_shapes(text);
  if (shapes.front().first.empty()) {
    if (std::all_of(choices.begin(), choices.end(),
                    [](const InputChoice& choice) { return choice.frozen.has_value(); })) {
      for (const auto& shape : shapes) choices.push_back({.shape = shape.second});
      return;
    }
    std::vector<std::string> names;
    for (const InputChoice& choice : choices) {
      if (!choice.frozen || choices.size() == shapes.size()) names.push_back(choice.name);
    }
    if (names.size() != shapes.size()) {
      throw InvalidArgument("expected one shape for each of {}, not {}", quoted_list(names), shapes.size());
    }
    for (size_t i = 0; i < names.size(); ++i) shapes[i].first = names[i];
  }
  for (const auto& [name, shape] : shapes) {
    InputChoice& choice = choice_named(choices, name);
    if (choice.shape) throw InvalidArgument("the shape of '{}' is given twice", name);
    choice.shape = shape;
  }
}

void add_frozen_values(std::vector<InputChoice>& choices, std::string_view text) {
  for (const InputChoice& frozen : parse_inputs(text)) {
    if (frozen.name.empty() || !frozen.frozen || frozen.shape || frozen.type) {
      throw InvalidArgument("expected NAME->VALUE, as in \"is_training->False\", not '{}'", text);
    }
    InputChoice& choice = choice_named(choices, frozen.name);
    if (choice.frozen && choice.frozen != frozen.frozen) throw InvalidArgument("'{}' is given two values", frozen.name);
    choice.frozen = frozen.frozen;
  }
}

bool has_colour_axis(const TensorInfo& input, const Layout& layout) {
  if (!input.shape || input.shape->size() < 3) return false;
  const auto is_three = [](const Dimension& dimension) { return dimension.size == 3; };
  if (!layout.model.empty()) return std::any_of(input.shape->begin(), input.shape->end(), is_three);
  return is_three(input.shape->back()) || is_three((*input.shape)[input.shape->size() > 3 ? 1 : 0]);
}

/// Turns the flags into ReadOptions and Preprocessing.
class Loader {
 public:
  explicit Loader(const Arguments& arguments)
      : arguments_(arguments), path_(model_path(arguments)), whole_{.extensions = load_extensions(arguments)} {
    whole_.signature = arguments.text("--signature").value_or("");
    whole_.transformations_config = arguments.text("--transformations_config").value_or("");
    if (const auto tags = arguments.text("--saved_model_tags")) whole_.tags = split(*tags, ',');
  }

  Model load() {
    arguments_.forbid_together("--input_shape", "--batch");
    arguments_.forbid_together("--scale", "--scale_values");
    arguments_.forbid_together("--layout", "--source_layout");
    arguments_.forbid_together("--layout", "--target_layout");
    // Read first, so that the weights are not in memory twice.
    if (arguments_.has("--input") && (arguments_.has("--scale") || arguments_.has("--reverse_input_channels"))) {
      uncut_inputs_ = Model::read(path_, whole_).inputs();
    }
    const Model model = read();
    add_channel_values("--mean_values", &InputPreprocessing::mean, model);
    add_channel_values("--scale_values", &InputPreprocessing::scale, model);
    add_layouts(model);
    add_scale(model);
    add_reversal(model);
    preprocessing_.batch = arguments_.integer("--batch", 1, kLargestBatch);
    const bool untouched = preprocessing_.inputs.empty() && preprocessing_.outputs.empty() && !preprocessing_.batch;
    return untouched ? model : model.with_preprocessing(preprocessing_);
  }

 private:
  Model read() {
    ReadOptions options = whole_;
    std::vector<InputChoice>& choices = options.inputs;
    for_each_value(arguments_, "--input", [&](const std::string& text) {
      for (const InputChoice& choice : parse_inputs(text)) choices.push_back(choice);
    });
    for_each_value(arguments_, "--input_shape", [&](const std::string& text) { add_shapes(choices, text); });
    for_each_value(arguments_, "--freeze_placeholder_with_value",
                   [&](const std::string& text) { add_frozen_values(choices, text); });
    for_each_value(arguments_, "--output", [&](const std::string& text) {
      for (const std::string& name : split_outside_brackets(text)) options.outputs.push_back(name);
    });
    name_by_position(options);
    options.offload = offload_options(arguments_);

    // A narrow type is how the caller stores the data, so it is widened before a mean or a scale applies.
    std::vector<std::optional<ElementType>> narrow_types;
    for (InputChoice& choice : choices) {
      if (choice.frozen) continue;
      const bool narrow = choice.type && size_of(*choice.type) <= 2 && choice.type != ElementType::boolean;
      narrow_types.push_back(narrow ? std::exchange(choice.type, std::nullopt) : std::nullopt);
    }
    Model model = Model::read(path_, options);
    chosen_count_ = std::min(narrow_types.size(), model.inputs().size());
    for (size_t i = 0; i < chosen_count_; ++i) {
      if (narrow_types[i]) request_for(model.inputs()[i].name).type = narrow_types[i];
    }
    return model;
  }

  /// Choices without names are for the inputs that are left after freezing and after --output, in their order.
  void name_by_position(ReadOptions& options) const {
    std::vector<InputChoice*> nameless;
    ReadOptions named = whole_;
    named.outputs = options.outputs;
    for (InputChoice& choice : options.inputs) {
      if (choice.name.empty()) {
        nameless.push_back(&choice);
      } else {
        named.inputs.push_back(choice);
      }
    }
    const bool is_for_the_only_input = options.inputs.size() == 1 && options.outputs.empty();
    if (nameless.empty() || is_for_the_only_input) return;
    const std::vector<std::string> names = names_of(Model::read(path_, named).inputs());
    if (names.size() != nameless.size()) {
      throw InvalidArgument(
          "shapes without names must be one for each input: {}\n  hint: --input \"NAME[1,8],OTHER[2]\"",
          quoted_list(names));
    }
    for (size_t i = 0; i < names.size(); ++i) nameless[i]->name = names[i];
  }

  InputPreprocessing& request_for(const std::string& input) {
    for (InputPreprocessing& request : preprocessing_.inputs) {
      if (request.name == input) return request;
    }
    return preprocessing_.inputs.emplace_back(InputPreprocessing{input});
  }

  /// The input that entry `position` of `count` is for. Nameless ones pair with --input, or with all the inputs.
  const std::string& input_for(const Model& model, const std::string& name, size_t position, size_t count) const {
    if (name.empty() && count != model.inputs().size() && count != chosen_count_) {
      throw InvalidArgument("{} given without a name, but the inputs are {}\n  hint: put the input's name in front",
                            count == 1 ? "1 is" : format("{} are", count), quoted_list(names_of(model.inputs())));
    }
    return model.inputs()[name.empty() ? position : model.input_index(name)].name;
  }

  void add_channel_values(std::string_view flag, std::vector<double> InputPreprocessing::* member, const Model& model) {
    for_each_value(arguments_, flag, [&](const std::string& text) {
      const auto lists = parse_channel_values(text);
      for (size_t i = 0; i < lists.size(); ++i) {
        InputPreprocessing& request = request_for(input_for(model, lists[i].first, i, lists.size()));
        if (!(request.*member).empty()) throw InvalidArgument("'{}' is given twice", request.name);
        request.*member = lists[i].second;
      }
    });
  }

  Layout& layout_for(const Model& model, const std::string& name, size_t position, size_t count) {
    if (name.empty() || has_tensor(model.inputs(), name) || !has_tensor(model.outputs(), name)) {
      return request_for(input_for(model, name, position, count)).layout;
    }
    for (OutputLayout& output : preprocessing_.outputs) {
      if (output.name == name) return output.layout;
    }
    return preprocessing_.outputs.emplace_back(OutputLayout{name, {}}).layout;
  }

  void add_layouts(const Model& model) {
    for (const std::string_view flag : {"--layout", "--source_layout", "--target_layout"}) {
      for_each_value(arguments_, flag, [&](const std::string& text) {
        const auto layouts = parse_layouts(text);
        for (size_t i = 0; i < layouts.size(); ++i) {
          const auto& [name, given] = layouts[i];
          if (flag != "--layout" && !given.caller.empty()) throw InvalidArgument("only --layout takes '->'");
          Layout& layout = layout_for(model, name, i, layouts.size());
          std::string& side = flag == "--target_layout" ? layout.caller : layout.model;
          if (!side.empty()) throw InvalidArgument("'{}' is given twice", name);
          side = given.model;
          if (!given.caller.empty()) layout.caller = given.caller;
        }
      });
    }
  }

  /// The inputs that no cut made: --scale and --reverse_input_channels are for these alone.
  std::vector<TensorInfo> original_inputs(const Model& model) const {
    std::vector<TensorInfo> inputs = model.inputs();
    if (!arguments_.has("--input")) return inputs;
    std::erase_if(inputs, [&](const TensorInfo& input) { return !has_tensor(uncut_inputs_, input.name); });
    return inputs;
  }

  template <class Apply>
  void apply_where_it_fits(const Model& model, std::string_view flag, std::string_view needs, Apply apply) {
    std::vector<std::string> passed_over = names_of(model.inputs());
    for (const TensorInfo& input : original_inputs(model)) {
      if (apply(input)) std::erase(passed_over, input.name);
    }
    if (passed_over.size() == model.inputs().size()) {
      throw InvalidArgument("{} is for inputs that {} and were not made by a cut, and this model has none: it has {}",
                            flag, needs, quoted_list(passed_over));
    }
    if (!passed_over.empty()) warn("{} is not applied to {}", flag, quoted_list(passed_over));
  }

  void add_scale(const Model& model) {
    const auto scale = arguments_.real("--scale");
    if (!scale) return;
    if (*scale > 0 && *scale < 1) warn("--scale divides, so {} makes the values larger", *scale);
    apply_where_it_fits(model, "--scale", "hold floats", [&](const TensorInfo& input) {
      if (is_float(input.type)) request_for(input.name).scale = {*scale};
      return is_float(input.type);
    });
  }

  void add_reversal(const Model& model) {
    if (!arguments_.has("--reverse_input_channels")) return;
    apply_where_it_fits(model, "--reverse_input_channels", "have 3 channels", [&](const TensorInfo& input) {
      InputPreprocessing& request = request_for(input.name);
      request.reverse_channels = has_colour_axis(input, request.layout);
      return request.reverse_channels;
    });
  }

  const Arguments& arguments_;
  std::string path_;
  /// Those that read the model without a cut.
  ReadOptions whole_;
  std::vector<TensorInfo> uncut_inputs_;
  /// How many of the model's first inputs the user named.
  size_t chosen_count_ = 0;
  Preprocessing preprocessing_;
};

/// The value of the transform's one setting.
std::optional<std::string> only_setting(const Transform& transform, const std::string& key) {
  for (const auto& [other, value] : transform.settings) {
    if (other != key) throw InvalidArgument("{} has no setting '{}': expected {}", transform.name, other, key);
  }
  return transform.settings.empty() ? std::nullopt : std::optional(transform.settings.at(key));
}

Model transformed(const Model& model, const Transform& transform) {
  if (transform.name == "LowLatency2") {
    return model.with_recurrent_state(parse_truth(only_setting(transform, "use_const_initializer").value_or("true")));
  }
  if (transform.name != "MakeStateful") {
    throw Unsupported("'{}' is not supported: expected LowLatency2 or MakeStateful", transform.name);
  }
  const auto names = only_setting(transform, "param_res_names");
  if (!names) throw InvalidArgument("expected MakeStateful[param_res_names={{'input':'output'}}]");
  std::vector<StatePair> pairs;
  for (const auto& [input, output] : parse_dictionary(*names)) pairs.push_back({input, output, input + output});
  return model.with_state(pairs);
}

/// A tensor that the user has paired stays so.
void add_cache_pairs(const Model& model, std::vector<StatePair>& pairs) {
  std::vector<std::string> lines;
  for (const StatePair& found : model.cache_pairs()) {
    const auto overlaps = [&](const StatePair& pair) { return pair.read == found.read || pair.write == found.write; };
    if (std::ranges::any_of(pairs, overlaps)) continue;
    pairs.push_back(found);
    lines.push_back(format("\n  {}={}, {}", found.read, found.write,
                           found.axis ? format("growing along axis {}", *found.axis) : "of one size"));
  }
  print_notices(std::array{
      format("--state auto paired {} cache{}{}", lines.size(), lines.size() == 1 ? "" : "s", join(lines, ""))});
}

Model with_state(Model model, const Arguments& arguments) {
  std::vector<StatePair> pairs;
  bool wants_caches = false;
  for_each_value(arguments, "--state", [&](const std::string& text) {
    for (const std::string& pair : split_outside_brackets(text)) {
      wants_caches = wants_caches || pair == "auto";
      if (pair == "auto") continue;
      const std::vector<std::string> sides = split_outside_brackets(pair, '=');
      if (sides.size() != 2)
        throw InvalidArgument("expected A=B, where A takes the value that B had, or auto, not '{}'", pair);
      pairs.push_back({sides[0], sides[1]});
    }
  });
  if (wants_caches) add_cache_pairs(model, pairs);
  if (!pairs.empty()) model = model.with_state(pairs);
  for_each_value(arguments, "--transform", [&](const std::string& text) {
    for (const Transform& transform : parse_transforms(text)) model = transformed(model, transform);
  });
  return model;
}

}  // namespace

FlagGroup model_flags() {
  FlagGroup group{
      "Model",
      {{"--model -m --input_model -w --saved_model_dir", "FILE",
        "ONNX, TFLite, OpenVINO IR, a frozen TensorFlow graph or a SavedModel folder"},
       {"--signature", "NAME", "The signature of a SavedModel or a TFLite file; its names are then the model's"},
       {"--saved_model_tags", "LIST", "Choose among the graphs of a SavedModel: \"serve,gpu\""},
       {"--input", "LIST", "Choose, cut at, reshape, retype or freeze inputs: \"x[1,3,?,?]{u8},training->False\"",
        true},
       {"--output", "LIST", "Exactly these tensors are the outputs: \"boxes,split:1\"", true},
       {"--input_shape --shape", "SHAPES", "\"[1,3,224,224]\", or \"a[1,8],b[1,?]\""},
       {"--batch -b", "N", "The size of each input's batch axis"},
       {"--freeze_placeholder_with_value", "LIST", "Turn inputs into constants: \"training->False\"", true},
       {"--mean_values --ms", "VALUES", "Subtract from each channel: \"[123,117,104]\", or \"x[123,117,104]\"", true},
       {"--scale_values", "VALUES", "Then divide each channel by these", true},
       {"--scale -s", "NUMBER", "Or divide every input by this"},
       {"--reverse_input_channels", "", "Swap RGB and BGR, before the mean and the scale"},
       {"--layout", "LAYOUTS", "Name the axes, or change them: nchw, or \"x(nchw->nhwc),y(nc)\"", true},
       {"--source_layout", "LAYOUTS", "The layouts that the model has"},
       {"--target_layout", "LAYOUTS", "The layouts that the caller uses"},
       {"--transformations_config --tensorflow_use_custom_operations_config", "JSON",
        "The Model Optimizer's file for YOLO: the outputs become those of RegionYolo"},
       {"--extension --extensions -l", "LIBRARY", "A library of custom operators for the CPU", true},
       {"--gpu_layers -c", "XML", "A SimpleGPU file of custom layers for the GPU", true},
       {"--state", "A=B", "Tensor A takes the value that B had one inference earlier; auto pairs a decoder's caches",
        true},
       {"--transform", "LIST", "LowLatency2, or \"MakeStateful[param_res_names={'in':'out'}]\""}}};
  for (const Flag& flag : offload_flags()) group.flags.push_back(flag);
  return group;
}

std::string model_path(const Arguments& arguments) {
  if (!arguments.has("--model")) throw InvalidArgument("no model is given: expected its path, or -m PATH");
  return *arguments.text("--model");
}

Extensions load_extensions(const Arguments& arguments) {
  Extensions extensions;
  for (const std::string& text : arguments.all("--extension")) {
    for (const std::string& path : paths_in(text)) extensions.load_library(path);
  }
  for (const std::string& text : arguments.all("--gpu_layers")) {
    for (const std::string& path : paths_in(text)) extensions.load_gpu_layers(path);
  }
  return extensions;
}

Model load_model(const Arguments& arguments) { return with_state(Loader(arguments).load(), arguments); }

}  // namespace brink::cli
