#include "execute/gpu/binder.h"

#include <algorithm>

#include "base/errors.h"
#include "execute/gpu/bind/bind.h"

namespace brink::gpu {

GpuBinder::GpuBinder(const Block& block, Machine& machine, DeviceWeights& weights, const UserKernels& user_kernels)
    : Binder(block, {.real = machine.real, .has_whole_buffers = true}),
      machine_(&machine),
      weights_(&weights),
      user_kernels_(&user_kernels),
      written_states_(block.values.size(), -1),
      actions_(task_count() + 2),
      storage_(buffer_count()),
      fault_messages_(task_count()),
      outputs_(block.outputs.size()),
      known_outputs_(block.outputs.size()) {
  for (const ValueInfo& value : block.values) is_fixed_.push_back(value.weight.has_value());
  for (const Step& step : block.steps) {
    const Node& node = step.node();
    const bool is_fixed =
        std::ranges::all_of(node.inputs, [&](ValueId input) { return !input || is_fixed_[input.index]; });
    for (const ValueId output : node.outputs) is_fixed_[output.index] = is_fixed;
  }
  for (size_t index = 0; index < block.states.size(); ++index) {
    const BlockState& state = block.states[index];
    if (state.write != state.read) written_states_[state.write.index] = static_cast<std::int32_t>(index);
  }
}

void GpuBinder::begin_task(size_t task) {
  actions_[task + 1].clear();
  step_ = nullptr;
  moving_weights_.clear();
}

bool GpuBinder::bind_step(const Step& step) {
  step_ = &step;
  for (const Node& node : step.nodes) {
    for (const ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        if (value && product(shape(value)) > kMostElements) refuse_elements(element(value), shape(value));
      }
    }
  }
  if (block().is_open) find_moving_weights(step);
  if (bind_kernels(*this, step)) return true;
  if (!step.parts.empty()) return false;
  bind_on_host(step.node());
  return true;
}

void GpuBinder::bind_on_host(const Node& node) {
  HostCall call{&node};
  Addresses touched;
  for (const ValueId input : node.inputs) {
    const Tensor& known = call.known.emplace_back(input ? fact(input).constant : Tensor());
    touched.push_back(call.inputs.emplace_back(known ? View() : view(input)).address);
  }
  for (const ValueId output : node.outputs) touched.push_back(call.outputs.emplace_back(dense_output(output)).address);
  machine_->notify(format("GPU has no kernel for {} at some sizes, and then runs it on the host", describe(node)));
  add_action(std::move(call), "host_reference", touched);
}

void GpuBinder::emit_copy(const View& from, const View& to) { launch_copy(*this, from, to); }

void GpuBinder::add_action(Action action, const Label& kernel, const Addresses& touched) {
  for (const Address address : touched) {
    if (address) put_on_device(address);
  }
  add_command(kernel, touched);
  actions_[current_task() + 1].push_back(std::move(action));
}

void GpuBinder::launch(Launch launch, const Label& kernel) {
  // Not every driver takes a null buffer.
  for (Address& buffer : launch.buffers) buffer = buffer ? buffer : launch.buffers.front();
  launch.stamp = ++launch_count_;
  const Addresses touched = launch.buffers;
  add_action(std::move(launch), kernel, touched);
}

std::pair<int, Address> GpuBinder::fault(std::string_view message) {
  fault_messages_[current_task()] = format("{}: {}", describe(step_->node()), message);
  return {static_cast<int>(current_task() + 1), add_storage({.is_for_faults = true})};
}

/// An output is downloaded from wherever it lies, so only states have places. They must suit the kernel's type.
std::optional<View> GpuBinder::place_of(ValueId value, const Order& /*order*/) {
  const std::int32_t state = written_states_[value.index];
  if (state < 0 || stored_type(value) != element(value)) return std::nullopt;
  return View::dense({next_state_buffer(state)}, element(value), shape(value), row_major(rank(value)));
}

void GpuBinder::deliver(ValueId value, const View& sink) {
  const auto port = static_cast<size_t>(sink.address.buffer - output_buffer(0));
  if (port >= outputs_.size()) return Binder::deliver(value, sink);
  View& result = outputs_[port] = {};
  known_outputs_[port] = fact(value).constant;
  if (known_outputs_[port] || sink.size() == 0) return;
  result = view(value);
  if (!is_fixed_[value.index]) moving_weights_.push_back(result.address.buffer);
  const Order order = row_major(sink.rank());
  if (result.type != sink.type || !result.is_dense(order)) result = reordered(result, order, sink.type, value);
  put_on_device(result.address);
}

/// Inputs are on the device before the first command, and outputs stay until after the last.
void GpuBinder::add_transfers(size_t commands) {
  actions_.front().clear();
  actions_.back().clear();
  for (size_t port = 0; port < outputs_.size(); ++port) {
    const Address address = outputs_[port].address;
    if (!address) continue;
    if (!is_used(address.buffer)) lifetimes()[address.buffer] = {};
    lifetimes()[address.buffer].last = commands;
    actions_.back().emplace_back(Transfer{false, port, outputs_[port]});
  }
  for (size_t port = 0; port < block().inputs.size(); ++port) {
    const ValueId input = block().inputs[port];
    if (!is_used(input.index) || constant(input) != nullptr) continue;
    const View given = View::dense({input.index}, element(input), shape(input), row_major(rank(input)));
    require_space(given);
    storage_[input.index] = {.type = given.type, .shape = given.shape};
    Lifetime& lifetime = lifetimes()[input.index];
    lifetime = {bytes_in(given), 0, lifetime.last};
    if (given.size() > 0) actions_.front().emplace_back(Transfer{true, port, given});
  }
}

void GpuBinder::end_binding() {
  action_count_ = 0;
  for (size_t task = 0; task < task_count(); ++task) action_count_ += commands(task).size();
  add_transfers(action_count_);
  action_count_ += actions_.front().size() + actions_.back().size();
  // A task may keep its commands though the elements that they read have changed.
  for (ValueId value{0}; block().is_open && value.index < std::ssize(block().values); ++value.index) {
    if (block().value(value).weight || constant(value) == nullptr) continue;
    storage_[value.index].constant =
        is_used(value.index) ? stored_as(*constant(value), stored_type(value), *machine_) : Tensor();
  }
}

std::string GpuBinder::describe_buffer(std::int32_t buffer) const {
  const Storage& stored = storage_[buffer];
  return format("a tensor {}{}{}", stored.type, stored.shape,
                stored.node != nullptr ? " of " + describe(*stored.node) : "");
}

std::string GpuBinder::describe_actions(size_t list) const {
  if (list == 0 || list > block().steps.size()) return list == 0 ? "an input" : "an output";
  return describe(block().steps[list - 1].node());
}

GpuReport GpuBinder::gpu_report() const {
  BindingReport bound = report();
  GpuReport result;
  const auto add_transfer_steps = [&](const std::vector<Action>& transfers) {
    for (const Action& action : transfers) {
      const auto& [is_upload, port, view] = std::get<Transfer>(action);
      const ValueId value = is_upload ? block().inputs[port] : block().outputs[port];
      result.action_steps.push_back(result.steps.size());
      result.steps.push_back(move_step(kTransferOp, {view.type, view.shape}, block().value(value).label,
                                       is_upload ? "to_device" : "from_device"));
    }
  };
  add_transfer_steps(actions_.front());
  const size_t uploads = result.steps.size();
  for (size_t task = 0; task < task_count(); ++task) {
    for (const Command& command : commands(task)) result.action_steps.push_back(result.steps.size() + command.entry);
    const bool is_users = task < block().steps.size() && user_kernels_->has_kernel(block().steps[task].node());
    for (size_t entry = 0; entry < entry_count(task); ++entry) {
      StepInfo& step = result.steps.emplace_back(std::move(bound.steps[result.steps.size() - uploads]));
      if (step.precision != ElementType::f32 || step.precision == real() || step.op == kReorderOp || is_users) continue;
      step.precision = real();
      if (step.kernel != "copy") step.bytes /= 2;
    }
  }
  add_transfer_steps(actions_.back());
  result.steps.push_back({.op = "Dispatch", .kernel = "host"});

  for (size_t index = 0; index < bound.places.size(); ++index) {
    ProbePlace& place = bound.places[index];
    const std::int32_t buffer = place.view.address.buffer;
    const bool is_given = buffer < std::ssize(block().values);
    const bool is_input = std::ranges::count(block().inputs, ValueId{buffer}) > 0;
    // An input's memory is handed on, as a temporary's is.
    const bool is_gone = is_input && (!is_used(buffer) || place.after > lifetime(buffer).last + 1);
    if (is_gone || place.view.size() == 0 || is_constant(place.view)) continue;
    place.after += uploads;
    place.is_writable = place.is_writable && !is_given;
    result.places.push_back(std::move(place));
    Probe& probe = result.probes.emplace_back(std::move(bound.probes[index]));
    if (probe.step) *probe.step += uploads;
  }
  return result;
}

}  // namespace brink::gpu
