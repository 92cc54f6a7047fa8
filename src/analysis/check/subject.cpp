#include "analysis/check/subject.h"

#include <algorithm>

#include "api/model_access.h"
#include "base/errors.h"
#include "base/numbers.h"
#include "devices/reference/reference.h"

#include "api/request_access.h"
#include "compile/graph_steps.h"

namespace brink::checking {
namespace {

Model with_outputs(const Model& model, const std::set<ValueId>& values) {
  if (values.empty()) return model;
  Graph graph = ModelAccess::graph(model);
  for (const ValueId value : values) graph.add_output(format("brink:exposed:{}", value.index), value);
  return ModelAccess::with_graph(model, std::move(graph));
}

/// The shapes that a tensor may take for an input, the likeliest first.
std::vector<Ints> shapes_for(const Ints& given, const TensorInfo& input) {
  if (const auto fixed = input.static_shape()) return {*fixed};
  std::vector<Ints> shapes(2, given);
  shapes[1].insert(shapes[1].begin(), 1);
  if (given.size() < 3) return shapes;
  shapes.insert(shapes.end(), 2, given);
  std::rotate(shapes[2].begin() + 1, shapes[2].begin() + 2, shapes[2].end());
  std::rotate(shapes[3].begin() + 1, shapes[3].end() - 1, shapes[3].end());
  return shapes;
}

bool has_sizes_of(const Ints& shape, const TensorInfo& input) {
  return !input.shape ||
         std::equal(shape.begin(), shape.end(), input.shape->begin(), input.shape->end(),
                    [](int64_t size, const Dimension& dimension) { return dimension.size.value_or(size) == size; });
}

}  // namespace

CheckSide on_reference_device(const CheckSide& side) {
  return {side.model, std::string(kReferenceName), {.threads = side.options.threads, .seed = side.options.seed}};
}

Subject::Subject(const CheckSide& side, const Naming& naming, const std::set<ValueId>& exposed)
    : model_(side.model),
      naming_(&naming),
      seed_(side.options.seed.value_or(0)),
      compiled_(with_outputs(side.model, exposed).compile(side.device, side.options)) {}

const Graph& Subject::graph() const { return ModelAccess::graph(model_); }
bool Subject::is_unfused() const { return compiled_.device() == kReferenceName; }
std::string Subject::title() const { return format("{} on {}", ModelAccess::path(model_), compiled_.device()); }

const SharedName* Subject::shared_name(Key::Role role, std::string_view name) const {
  const auto found = naming_->find({role, std::string(name)});
  return found != naming_->end() ? &found->second : nullptr;
}

std::vector<Stored> Subject::interpret(const Samples& samples, size_t index) const {
  const Sample sample = samples.read(index);
  const std::vector<Port>& ports = graph().inputs();
  if (sample.inputs.size() != ports.size() ||
      !std::all_of(sample.inputs.begin(), sample.inputs.end(), [](const Tensor& input) { return bool{input}; })) {
    throw InvalidArgument("{}: sample {} does not have one tensor for each of the {} inputs", ModelAccess::path(model_),
                          index, ports.size());
  }
  std::vector<Stored> inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& tensor = sample.inputs[i];
    inputs.push_back({tensor, is_float(tensor.type()) ? nullptr : quantization_of(graph(), ports[i].value)});
  }
  return inputs;
}

std::vector<Stored> Subject::fitted(std::span<const Stored> inputs) const {
  std::vector<Stored> results;
  for (const Stored& given : inputs) {
    const TensorInfo& input = compiled_.inputs()[results.size()];
    std::optional<Stored> result;
    for (const Ints& shape : shapes_for(given.tensor.shape(), input)) {
      if (!result && has_sizes_of(shape, input)) result = aligned(given, shape);
    }
    if (!result) {
      throw InvalidArgument("{}: input '{}' is {}, but is given {}\n  hint: give both sides one shape with {}",
                            ModelAccess::path(model_), input.name, input, given.tensor, Remedy::input_shape);
    }
    const Storage storage{input.type, quantization_of(graph(), graph().inputs()[results.size()].value)};

    // A number that is too large for a float input must show as an overflow, so it is not clamped.
    const bool are_floats = is_float(input.type) && is_float(result->tensor.type());
    results.push_back(are_floats ? Stored{converted(result->tensor, input.type)} : stored_as(*result, storage));
  }
  return results;
}

Subject::Lane::Lane(const Subject& subject, bool is_observed)
    : subject_(&subject), request_(subject.compiled_.create_request()) {
  if (is_observed) RequestAccess::observe(request_, this);
}

bool Subject::Lane::wants(std::string_view name) const {
  return subject_->shared_name(Key::Role::tensor, name) != nullptr;
}

Tensor Subject::Lane::see(const Observation& observation) {
  Stored stored{observation.value, observation.quantization};
  const StepInfo* step = observation.step;
  if (step != nullptr && (step->precision == ElementType::f16 || step->precision == ElementType::bf16)) {
    stored.computed_in = step->precision;
  }
  const auto& [name, permutation] = *subject_->shared_name(Key::Role::tensor, observation.name);
  const Key key{Key::Role::tensor, name, Ints(observation.iterations.begin(), observation.iterations.end())};
  const Tensor replacement = (*visit_)(key, transposed(stored, permutation), &observation);
  return replacement && observation.can_replace ? transposed({replacement}, inverse_permutation(permutation)).tensor
                                                : Tensor();
}

void Subject::Lane::run(std::span<const Stored> inputs, const Visit& visit) {
  visit_ = &visit;
  for (size_t i = 0; i < inputs.size(); ++i) request_.set_input(i, inputs[i].tensor);
  request_.set_seed(subject_->seed_);  // Some lanes skip steps, and all must draw the same numbers.
  request_.infer();

  const Graph& graph = subject_->graph();
  const auto show = [&](Key::Role role, const std::string& name, const Tensor& tensor, ValueId value) {
    if (const SharedName* shared = subject_->shared_name(role, name)) {
      visit({role, shared->name}, {tensor, quantization_of(graph, value)}, nullptr);
    }
  };
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    show(Key::Role::output, graph.outputs()[i].name, request_.output(i), graph.outputs()[i].value);
  }
  for (const State& state : graph.states()) show(Key::Role::state, state.name, request_.state(state.name), state.write);
}

Trace Subject::Lane::trace(std::span<const Stored> inputs) {
  Trace trace;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const SharedName* shared = subject_->shared_name(Key::Role::tensor, subject_->compiled_.inputs()[i].name);
    if (shared != nullptr) trace[{Key::Role::tensor, shared->name}] = inputs[i];
  }
  run(inputs, [&](const Key& key, const Stored& stored, const Observation*) {
    Stored& kept = trace.emplace(key, stored).first->second;
    if (stored.storage().precision() > kept.storage().precision()) kept = stored;
    return Tensor();
  });
  return trace;
}

void Subject::Lane::set_states(const Trace& trace) {
  const Graph& graph = subject_->graph();
  for (const State& state : graph.states()) {
    const SharedName* shared = subject_->shared_name(Key::Role::state, state.name);
    const auto found = shared != nullptr ? trace.find({Key::Role::state, shared->name}) : trace.end();
    if (found == trace.end()) continue;
    if (const auto value = aligned(found->second, (state.growth_axis ? found->second.tensor : state.initial).shape())) {
      request_.set_state(state.name,
                         stored_as(*value, {state.initial.type(), quantization_of(graph, state.write)}).tensor);
    }
  }
}

}  // namespace brink::checking
