#include "base/text.h"
#include "program/program.h"

namespace brink {
namespace {

/// A name from the model, on one line.
std::string quoted(std::string name) {
  std::replace_if(name.begin(), name.end(), [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return "'" + name + "'";
}

std::string origins_text(const Origins& origins) {
  std::vector<std::string> names;
  for (const Origin& origin : origins) names.push_back(quoted(origin.name));
  return join(names, ", ");
}

std::string op_text(const Op& op) {
  const std::string attributes = op.attributes();
  return attributes.empty() ? std::string(op.name()) : format("{}<{}>", op.name(), attributes);
}

/// Writes the values of a function as $1, and those of a block as %1.
struct ValueNames {
  std::span<const ValueInfo> values;
  char sign;

  std::string name(ValueId id) const {
    if (!id) return "none";
    const auto weight = values[id.index].weight;
    return weight ? format("w{}", *weight) : format("{}{}", sign, id.index);
  }

  std::string list(const ValueIds& ids) const {
    std::vector<std::string> names;
    for (const ValueId id : ids) names.push_back(name(id));
    return join(names, ", ");
  }

  std::string typed(const ValueIds& ids) const {
    std::vector<std::string> names;
    for (const ValueId id : ids) names.push_back(format("{}: {}", name(id), values[id.index].fact.type));
    return join(names, ", ");
  }
};

class Printer {
 public:
  explicit Printer(const Program& program) : program_(&program) {}

  std::string print() {
    for (WeightId id = 0; id < static_cast<WeightId>(program_->weights.size()); ++id) {
      line(0, format("w{}: {}", id, program_->weights[id]));
    }
    print_function(program_->main, 0);
    return std::move(text_);
  }

 private:
  void line(size_t depth, const std::string& text) { text_ += std::string(2 * depth, ' ') + text + "\n"; }

  void print_function(const Function& function, size_t depth) {
    const ValueNames names{function.values, '$'};
    const auto label = [&](ValueId id) {
      const std::string& text = function.values[id.index].label;
      return text.empty() ? "" : " " + quoted(text);
    };
    for (const ValueId id : function.inputs) line(depth, format("{} = input{}", names.typed({id}), label(id)));
    for (const Function::State& state : function.states) {
      line(depth, format("{} = state {}, next {}", names.typed({state.read}),
                         quoted(program_->state_names.at(state.index)), names.name(state.write)));
    }
    for (const Stage& stage : function.stages) print_stage(stage, names, depth);
    for (const ValueId id : function.outputs) line(depth, format("output{} = {}", label(id), names.name(id)));
  }

  void print_stage(const Stage& stage, const ValueNames& names, size_t depth) {
    const auto head = [&](const std::string& what) {
      line(depth,
           format("{}{}{}({}){}{}", names.typed(stage.results), stage.results.empty() ? "" : " = ", what,
                  names.list(stage.arguments), stage.origins.empty() ? "" : "  # ", origins_text(stage.origins)));
    };
    const auto body = [&](const char* title, const Body& inner) {
      line(depth + 1, title);
      print_function(*inner.function, depth + 2);
    };
    if (const auto* own = std::get_if<Stage::OnDevice>(&stage.work)) {
      head(format("{} block on {}", own->block.is_open ? "open" : "fixed", program_->devices[own->device]));
      print_block(*own, depth + 1);
    } else if (const auto* foreign = std::get_if<Stage::Foreign>(&stage.work)) {
      head(format("compiled by {}", program_->devices[foreign->device]));
    } else if (const auto* host = std::get_if<Stage::OnHost>(&stage.work)) {
      head("host " + op_text(host->op));
    } else if (const auto* branch = std::get_if<Stage::If>(&stage.work)) {
      head("If");
      body("then", branch->then_body);
      body("else", branch->else_body);
    } else {
      const auto& loop = std::get<Stage::Loop>(stage.work);
      head(format("Loop<carried={}>", loop.carried));
      body("body", loop.body);
    }
  }

  void print_block(const Stage::OnDevice& stage, size_t depth) {
    const Block& block = stage.block;
    const ValueNames names{block.values, '%'};
    for (size_t i = 0; i < block.inputs.size(); ++i) {
      line(depth, format("{} = {}input {}", names.typed({block.inputs[i]}), block.is_size_input[i] ? "size " : "", i));
    }
    for (size_t i = 0; i < block.states.size(); ++i) {
      const BlockState& state = block.states[i];
      line(depth, format("{} = state {}, at first w{}, next {}{}", names.typed({state.read}),
                         quoted(program_->state_names.at(stage.states[i])), state.initial, names.name(state.write),
                         state.sliding ? format(", sliding along axis {}", state.sliding->axis) : ""));
    }
    for (const auto& [state, input, output, growth_axis] : block.in_place) {
      if (!output) continue;
      line(depth, format("{} is made in place in {}, state {}", names.name(block.outputs[*output]),
                         names.name(block.inputs[input]), quoted(program_->state_names.at(state))));
    }
    for (size_t index = 0; index < block.steps.size(); ++index) {
      line(depth, format("{}: {}", index, step_text(block, block.steps[index])));
    }
    line(depth, "return " + names.list(block.outputs));
  }

  static std::string step_text(const Block& block, const Step& step) {
    const ValueNames names{block.values, '%'};
    const Node& last = step.nodes.back();
    ValueIds inputs = step.node().inputs;
    if (step.input_scale) inputs[0] = step.unscaled_input;
    std::string text = format("{} = {}", names.typed(last.outputs), step.is_size_arithmetic ? "size " : "");
    text += format("{}({})", op_text(step.node().op), names.list(inputs));
    if (step.input_scale) text += ", input times " + names.name(step.input_scale);
    if (step.bias) text += " + " + names.name(step.bias);
    for (const ValueId addend : step.addends) text += " + " + names.name(addend);
    if (step.has_activation) text += ", then " + op_text(last.op);
    for (const auto& [a, b] : step.guards) {
      if (block.fact(a).type.shape != block.fact(b).type.shape && b != step.result()) {
        text += format(", if {} is {}", names.name(b), block.fact(a).type.shape);
      }
    }
    const ValueInfo& result = block.value(step.result());
    if (result.destination) text += format("; into step {}", *result.destination);
    if (result.last_reader < block.steps.size() && result.last_reader)
      text += format("; until step {}", *result.last_reader);
    Origins origins;
    for (const Node& node : step.nodes) origins.insert(origins.end(), node.origins.begin(), node.origins.end());
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
    return origins.empty() ? text : text + "  # " + origins_text(origins);
  }

  const Program* program_;
  std::string text_;
};

}  // namespace

std::string to_string(const Program& program) { return Printer(program).print(); }

}  // namespace brink
