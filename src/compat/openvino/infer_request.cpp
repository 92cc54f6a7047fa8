#include "compat/engine/errors.h"
#include "compat/engine/runner.h"
#include "compat/engine/values.h"

namespace ov {
namespace {

using brink::compat::in_new_api;
using brink::compat::LoadedNetwork;
using brink::compat::required;
using brink::compat::Runner;
using brink::compat::Side;

/// A port of a request.
using Place = std::pair<Side, size_t>;

Place place_in(const LoadedNetwork& loaded, Side side) { return {side, loaded.ports[side].only()}; }
Place place_in(const LoadedNetwork& loaded, Side side, size_t index) { return {side, loaded.ports[side].at(index)}; }

Place place_in(const LoadedNetwork& loaded, Side side, const std::string& name) {
  return {side, loaded.ports[side].named(name)};
}

Place place_in(const LoadedNetwork& loaded, const std::string& name) { return loaded.find(name); }

Place place_in(const LoadedNetwork& loaded, const Output<const Node>& port) {
  const Side side = port.get_tensor().get_type_name() == std::string_view("Parameter") ? Side::input : Side::output;
  return {side, loaded.ports[side].same_as(port.get_tensor())};
}

template <class Action>
decltype(auto) with_runner(const std::shared_ptr<Runner>& runner, const Action& action) {
  return in_new_api([&] { return std::invoke(action, required(runner, "request")); });
}

template <class... Key>
Tensor tensor_at(const std::shared_ptr<Runner>& request, const Key&... key) {
  return with_runner(request, [&](Runner& runner) {
    const auto [side, index] = place_in(*runner.loaded(), key...);
    return runner.tensor(side, index);
  });
}

template <class... Key>
void put_at(const std::shared_ptr<Runner>& request, const Tensor& tensor, const Key&... key) {
  with_runner(request, [&](Runner& runner) {
    const auto [side, index] = place_in(*runner.loaded(), key...);
    runner.set_tensor(side, index, tensor);
  });
}

template <class... Key>
const Output<const Node>& handle_at(const std::shared_ptr<const LoadedNetwork>& model, const Key&... key) {
  const LoadedNetwork& loaded = required(model, "compiled model");
  const auto [side, index] = in_new_api([&] { return place_in(loaded, key...); });
  return loaded.handles(side)[index];
}

}  // namespace

Tensor VariableState::get_state() const {
  return with_runner(runner_, [&](Runner& runner) { return runner.shown_state(name_); });
}

void VariableState::set_state(const Tensor& state) {
  with_runner(runner_, [&](Runner& runner) { runner.set_state(name_, brink::compat::TensorAccess::view(state)); });
}

void VariableState::reset() {
  with_runner(runner_, [&](Runner& runner) { runner.reset_state(name_); });
}

CompiledModel InferRequest::get_compiled_model() const { return CompiledModel(required(runner_, "request").loaded()); }

Tensor InferRequest::get_tensor(const std::string& name) { return tensor_at(runner_, name); }
Tensor InferRequest::get_tensor(const Output<const Node>& port) { return tensor_at(runner_, port); }
Tensor InferRequest::get_input_tensor() { return tensor_at(runner_, Side::input); }
Tensor InferRequest::get_input_tensor(size_t index) { return tensor_at(runner_, Side::input, index); }
Tensor InferRequest::get_output_tensor() { return tensor_at(runner_, Side::output); }
Tensor InferRequest::get_output_tensor(size_t index) { return tensor_at(runner_, Side::output, index); }
void InferRequest::set_tensor(const std::string& name, const Tensor& tensor) { put_at(runner_, tensor, name); }
void InferRequest::set_tensor(const Output<const Node>& port, const Tensor& tensor) { put_at(runner_, tensor, port); }
void InferRequest::set_input_tensor(const Tensor& tensor) { put_at(runner_, tensor, Side::input); }
void InferRequest::set_input_tensor(size_t index, const Tensor& tensor) { put_at(runner_, tensor, Side::input, index); }
void InferRequest::set_output_tensor(const Tensor& tensor) { put_at(runner_, tensor, Side::output); }
void InferRequest::set_output_tensor(size_t index, const Tensor& tensor) {
  put_at(runner_, tensor, Side::output, index);
}

void InferRequest::infer() { with_runner(runner_, &Runner::infer); }
void InferRequest::start_async() { with_runner(runner_, &Runner::start); }
void InferRequest::cancel() { with_runner(runner_, &Runner::cancel); }

void InferRequest::wait() {
  with_runner(runner_, [](Runner& runner) { runner.wait(std::nullopt); });
}

bool InferRequest::wait_for(std::chrono::milliseconds timeout) {
  return with_runner(runner_, [&](Runner& runner) { return runner.wait(timeout); });
}

void InferRequest::set_callback(std::function<void(std::exception_ptr)> callback) {
  required(runner_, "request").set_callback([callback = std::move(callback)](const std::exception_ptr& error) {
    if (callback) callback(brink::compat::translated(brink::FrontEnd::openvino_cpp, error));
  });
}

std::vector<VariableState> InferRequest::query_state() {
  std::vector<VariableState> states;
  for (const brink::TensorInfo& state : required(runner_, "request").loaded()->model.states()) {
    states.emplace_back(runner_, state.name);
  }
  return states;
}

void InferRequest::reset_state() {
  for (VariableState& state : query_state()) state.reset();
}

std::vector<ProfilingInfo> InferRequest::get_profiling_info() const { return with_runner(runner_, &Runner::counters); }

InferRequest CompiledModel::create_infer_request() const {
  required(loaded_, "compiled model");
  return InferRequest(in_new_api([&] { return std::make_shared<Runner>(loaded_); }));
}

const std::vector<Output<const Node>>& CompiledModel::inputs() const {
  return required(loaded_, "compiled model").handles(Side::input);
}

const std::vector<Output<const Node>>& CompiledModel::outputs() const {
  return required(loaded_, "compiled model").handles(Side::output);
}

const Output<const Node>& CompiledModel::input() const { return handle_at(loaded_, Side::input); }
const Output<const Node>& CompiledModel::input(size_t index) const { return handle_at(loaded_, Side::input, index); }
const Output<const Node>& CompiledModel::input(const std::string& name) const {
  return handle_at(loaded_, Side::input, name);
}
const Output<const Node>& CompiledModel::output() const { return handle_at(loaded_, Side::output); }
const Output<const Node>& CompiledModel::output(size_t index) const { return handle_at(loaded_, Side::output, index); }
const Output<const Node>& CompiledModel::output(const std::string& name) const {
  return handle_at(loaded_, Side::output, name);
}

Any CompiledModel::get_property(const std::string& key) const {
  return in_new_api([&] { return required(loaded_, "compiled model").property(key); });
}

}  // namespace ov
