#include "api/new_op/snippets.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/errors.h"

namespace brink::new_op {
namespace {

using Kind = ops::CustomAttribute::Kind;

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

std::string in_capitals(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

/// "warp_affine" for "WarpAffine".
std::string snake_case(std::string_view text) {
  constexpr size_t kLongest = 64;
  std::string name;
  const auto is_lower = [&](size_t i) { return i < text.size() && text[i] >= 'a' && text[i] <= 'z'; };
  for (size_t i = 0; i < std::min(text.size(), kLongest); ++i) {
    const char c = text[i];
    const bool starts_word =
        i == 0 || !is_letter_or_digit(text[i - 1]) || (c >= 'A' && c <= 'Z' && (is_lower(i - 1) || is_lower(i + 1)));
    if (is_letter_or_digit(c)) name += (starts_word && !name.empty() ? "_" : "") + lower_case({&c, 1});
  }
  return name.empty() || name[0] < 'a' ? "op" + name : name;
}

std::string c_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    quoted += is_plain ? std::string(1, c) : format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return quoted + '"';
}

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_special = c == '<' || c == '>' || c == '&' || c == '"' || static_cast<unsigned char>(c) < ' ';
    escaped += is_special ? format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

/// f16 and bf16 are handled as their bits.
std::string cpp_type(ElementType type) {
  if (type == ElementType::boolean) return "bool";
  if (type == ElementType::f32 || type == ElementType::f64) return type == ElementType::f32 ? "float" : "double";
  return format("{}int{}_t", to_string(type)[0] == 'i' ? "" : "u", 8 * size_of(type));
}

std::string numpy_entry(const TensorType& type) {
  if (type.element == ElementType::bf16) throw Unsupported("its test would need bf16, which NumPy lacks");
  const std::string name = to_string(type.element);
  return format("(\"{}{}\", {})", name[0], size_of(type.element), type.shape);
}

/// An attribute in the widest form that any node gives it.
struct Setting {
  const ops::CustomAttribute* sample;
  std::string identifier;
  Kind kind;
  bool is_list;
  size_t uses = 0;
};

std::vector<Setting> settings_of(const Specimen& specimen) {
  std::vector<Setting> settings;
  std::set<std::string> identifiers;
  for (const auto& use : specimen.uses) {
    for (const ops::CustomAttribute& attribute : use->attributes) {
      auto setting = std::ranges::find(settings, attribute.name, [](const Setting& s) { return s.sample->name; });
      if (setting == settings.end()) {
        std::string identifier = snake_case(attribute.name);
        while (!identifiers.insert(identifier).second) identifier += '2';
        setting = settings.insert(setting, {&attribute, identifier, attribute.kind, attribute.is_list});
      }
      setting->kind = std::max(setting->kind, attribute.kind);
      setting->is_list = setting->is_list || attribute.is_list;
      ++setting->uses;
    }
  }
  return settings;
}

/// The members that hold the attributes, and the constructor that reads them.
std::string members_for(const std::vector<Setting>& settings, const std::string& class_name, size_t node_count) {
  constexpr size_t kLongestShown = 40;
  constexpr const char* kTypes[] = {"int64_t", "double", "std::string", "Input"};
  constexpr const char* kGetters[] = {"integer", "real", "text", "tensor"};
  if (settings.empty()) return "";
  std::string members;
  std::string reads;
  for (const Setting& setting : settings) {
    const ops::CustomAttribute& sample = *setting.sample;
    const auto kind = static_cast<size_t>(setting.kind);
    const bool is_list = setting.is_list && setting.kind != Kind::tensor;
    const std::string type = is_list ? format("std::vector<{}>", kTypes[kind]) : kTypes[kind];
    const char* start = setting.kind == Kind::tensor ? "{brink_tensor{}}" : "{}";
    members += format("  {} {}_{};  // {}\n", type, setting.identifier, start,
                      sample.tensor ? to_string(sample.tensor) : c_string(sample.text.substr(0, kLongestShown)));
    const std::string name = c_string(sample.name);
    reads += format("    {}{}_ = attributes.{}{}({});\n",
                    setting.uses < node_count ? format("if (attributes.has({})) ", name) : "", setting.identifier,
                    kGetters[kind], is_list ? "s" : "", name);
  }
  return format("\n{}\n  explicit {}(const Attributes& attributes) {{\n{}  }}\n", members, class_name, reads);
}

std::string infer_statement(const Specimen& specimen, size_t output) {
  const OutputRule& rule = specimen.rules[output];
  const ValueIds& inputs = specimen.node().inputs;
  const TensorType& type = specimen.graph.fact(specimen.node().outputs[output]).type;
  const auto set = [&](const std::string& shape) {
    return format("call.set_output({}, BRINK_{}, {});\n", output, in_capitals(to_string(type.element)), shape);
  };
  if (rule.like_input) return "    " + set(format("call.input({}).shape()", *rule.like_input));
  if (rule.is_declared) {
    const std::string sizes = to_string(type.shape);
    return format(
        "    // TODO: output {} is as the model declares it. Compute its shape, so that other sizes work too:\n    // "
        "{}",
        output, set("{" + sizes.substr(1, sizes.size() - 2) + "}"));
  }
  return format("    // TODO: the model does not give the shape of output {}, so this is a guess.\n    {}", output,
                set(!inputs.empty() && inputs[0] ? "call.input(0).shape()" : "{1}"));
}

class SnippetWriter {
 public:
  explicit SnippetWriter(const Specimen& specimen) : specimen_(specimen), graph_(specimen.graph) {}

  Snippets write() {
    const std::string stem = snake_case(specimen_.type());
    std::string class_name;
    for (const std::string& word : split(stem, '_')) class_name += in_capitals(word.substr(0, 1)) + word.substr(1);
    const std::vector<Setting> settings = settings_of(specimen_);
    // The suffixes keep clear of keywords and of built-in names.
    text_ = {{"stem", stem},
             {"title", class_name},
             {"class", class_name + "Op"},
             {"entry", stem + "_kernel"},
             {"type", c_string(specimen_.type())},
             {"xml_type", xml_text(specimen_.type())},
             {"members", members_for(settings, class_name + "Op", specimen_.uses.size())}};
    const Node& node = specimen_.node();
    for (size_t port = 0; port < node.inputs.size(); ++port) {
      if (node.inputs[port]) add_tensor("input", port, graph_.fact(node.inputs[port]));
    }
    for (size_t port = 0; port < node.outputs.size(); ++port) {
      add_tensor("output", port, graph_.fact(node.outputs[port]));
      text_["infer"] += infer_statement(specimen_, port);
    }
    for (const Setting& setting : settings) add_for_gpu(setting);
    text_["parameters"] = join(parameters_, ",\n");
    add_placeholder_work();
    return std::move(text_);
  }

 private:
  void add_tensor(const std::string& side, size_t port, const Fact& fact) {
    const bool is_input = side == "input";
    const std::string name = format("{}{}", side, port);
    const char* qualifier = is_input ? "const " : "";
    text_["summary"] += format("//   {} {}: {}{}\n", side, port, fact.type, fact.constant ? ", a constant" : "");
    text_["pointers"] += format("    [[maybe_unused]] {0}{1}* {2} = call.{3}({4}).values<{1}>();\n", qualifier,
                                cpp_type(fact.type.element), name, side, port);
    text_["buffers"] += format("    <Tensor arg-index=\"{}\" type=\"{}\" port-index=\"{}\" format=\"BFYX\"/>\n",
                               parameters_.size(), side, port);
    parameters_.push_back(format("    {}__global {}_TYPE* {}", qualifier, in_capitals(name), name));
    text_[is_input ? "test_inputs" : "test_outputs"] +=
        format("    {}{},\n", is_input ? format("\"{}\": ", name) : "", numpy_entry(fact.type));
  }

  void add_for_gpu(const Setting& setting) {
    const std::string name = xml_text(setting.sample->name);
    if (setting.kind == Kind::integer || setting.kind == Kind::real) {
      text_["defines"] +=
          format("    <Define name=\"ATTR_{}\" param=\"{}\" type=\"{}{}\"/>\n", in_capitals(setting.identifier), name,
                 setting.kind == Kind::real ? "float" : "int", setting.is_list ? "[]" : "");
    } else if (const Tensor& tensor = setting.sample->tensor;
               tensor && tensor.type() == ElementType::f32 && setting.uses == specimen_.uses.size()) {
      text_["buffers"] += format("    <Data arg-index=\"{}\" name=\"{}\"/>\n", parameters_.size(), name);
      parameters_.push_back(format("    const __global float* {}_data", setting.identifier));
    }
  }

  /// Output 0 is as much of input 0 as fits, if the two have one type. All else is zero.
  void add_placeholder_work() {
    const Node& node = specimen_.node();
    const bool copies =
        !node.inputs.empty() && node.inputs[0] && graph_.element(node.inputs[0]) == graph_.element(node.outputs[0]);
    text_["element"] = copies ? "i < call.input(0).element_count() ? input0[i] : 0" : "0";
    text_["statements"] = format("  output0[i] = {};\n", copies ? "i < COUNT(INPUT0) ? input0[i] : 0" : "0");
    for (size_t port = 1; port < node.outputs.size(); ++port) {
      text_["statements"] +=
          format("  for (int k = i; k < COUNT(OUTPUT{0}); k += get_global_size(0)) output{0}[k] = 0;\n", port);
    }
    if (!copies) return;
    text_["test_copy"] =
        "    count = min(inputs[\"input0\"].size, outputs[0].size)\n"
        "    outputs[0].flat[:count] = inputs[\"input0\"].flat[:count]\n";
  }

  const Specimen& specimen_;
  const Graph& graph_;
  Snippets text_;
  std::vector<std::string> parameters_;
};

}  // namespace

Snippets snippets_for(const Specimen& specimen) { return SnippetWriter(specimen).write(); }

}  // namespace brink::new_op
