#include "execute/binding/binder.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/elementwise/assertion.h"

namespace brink {

Binder::Binder(const Block& block, const Traits& traits)
    : block_(&block),
      real_(traits.real),
      sizes_(block),
      sink_buffers_(block.values.size(), -1),
      in_place_(block.values.size(), -1),
      capacities_(block.in_place.size()),
      part_starts_(block.values.size()),
      slots_(block.values.size() * kRoles),
      buffers_(next_state_buffer(block.states.size())),
      memory_(traits.has_whole_buffers) {
  for (size_t i = 0; i < block.values.size(); ++i) buffers_[i].is_constant = block.values[i].weight.has_value();
  for (size_t i = 0; i < block.outputs.size(); ++i) sinks_.push_back({block.outputs[i], output_buffer(i)});
  for (std::int32_t i = 0; i < std::ssize(block.in_place); ++i) {
    const InPlaceState& state = block.in_place[i];
    const std::int32_t buffer = block.inputs[state.input].index;
    in_place_[buffer] = i;
    if (state.output) sinks_[*state.output].buffer = buffer;
  }
  for (size_t i = 0; i < block.states.size(); ++i) {
    const BlockState& state = block.states[i];
    if (state.write != state.read && !(traits.slides_states && state.sliding))
      sinks_.push_back({state.write, next_state_buffer(i)});
  }
  for (auto sink = sinks_.rbegin(); sink != sinks_.rend(); ++sink) sink_buffers_[sink->value.index] = sink->buffer;
  tasks_.resize(block.steps.size() + sinks_.size());
}

bool Binder::set_capacities(std::span<const int64_t> capacities) {
  if (std::ranges::equal(capacities, capacities_)) return false;
  std::ranges::copy(capacities, capacities_.begin());
  sizes_.forget();
  return true;
}

bool Binder::bind(TensorRefs inputs, int64_t capacity) {
  if (!sizes_.update(inputs)) return false;
  try {
    ++binding_;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      if (task < block_->steps.size() && block_->steps[task].is_size_arithmetic) continue;
      if (!holds(task)) {
        bind_task(task);
        continue;
      }
      std::uint32_t index = 0;
      for (const Write& write : tasks_[task].writes) {
        slots_[write.slot] = {binding_, write.stamp, static_cast<std::uint32_t>(task), index++};
      }
    }
    find_lifetimes();
    end_binding();
    memory_.update(lifetimes_, capacity);
  } catch (...) {
    sizes_.forget();
    throw;
  }
  return true;
}

/// Whether the task's commands are still right.
bool Binder::holds(size_t task) const {
  const size_t steps = block_->steps.size();
  if (task < steps ? sizes_.has_changed(task) : sizes_.has_changed(sinks_[task - steps].value)) return false;
  const Task& bound = tasks_[task];
  return std::ranges::none_of(bound.sizes_read, [&](size_t step) { return sizes_.has_changed(step); }) &&
         std::ranges::all_of(bound.reads, [&](const Read& read) { return stamp_in(read.slot) == read.stamp; });
}

void Binder::bind_task(size_t task) {
  Task& bound = tasks_[task];
  current_ = task;
  buffers_taken_ = 0;
  earlier_writes_ = std::move(bound.writes);
  bound.writes.clear();
  bound.reads.clear();
  bound.sizes_read.clear();
  bound.commands.clear();
  bound.entries.clear();
  entry_.reset();
  begin_task(task);
  if (task < block_->steps.size()) return bind_whole_or_parts(block_->steps[task]);
  const auto [value, buffer] = sinks_[task - block_->steps.size()];
  deliver(value, dense_in(buffer, value));
}

void Binder::bind_whole_or_parts(const Step& step) {
  const auto guard_holds = [&](const auto& pair) {
    return fact(pair.first).type.shape == fact(pair.second).type.shape;
  };
  if (std::ranges::all_of(step.guards, guard_holds)) {
    pending_ = {&step};
    entry_.reset();
    const ValueIds& outputs = step.nodes.back().outputs;
    if (!step.node().op.is<ops::Assertion>() &&
        std::ranges::all_of(outputs, [&](ValueId output) { return FactTable(sizes_).is_empty(output); })) {
      for (const ValueId value : outputs) output(value, row_major(rank(value)), Packing::any);
      return;
    }
    try {
      if (bind_step(step)) return;
    } catch (const Error& error) {
      throw with_context(error, describe(step.node()));
    }
  }
  if (step.parts.empty()) throw InternalError("{} has no kernel", describe(step.node()));
  for (const Step& part : step.parts) bind_whole_or_parts(part);
}

const View* Binder::read(Role role, ValueId value) {
  const std::uint32_t index = slot_of(role, value);
  const std::uint64_t stamp = stamp_in(index);
  const Slot& slot = slots_[index];
  auto& reads = tasks_[current_].reads;
  const bool is_own = stamp != 0 && slot.task == current_;
  if (!is_own && (reads.empty() || reads.back().slot != index)) reads.push_back({index, stamp});
  return stamp != 0 ? &tasks_[slot.task].writes[slot.write].view : nullptr;
}

void Binder::write(Role role, ValueId value, const View& view, const Node* relabelled_by) {
  auto& writes = tasks_[current_].writes;
  const auto index = static_cast<std::uint32_t>(writes.size());
  const std::uint32_t slot = slot_of(role, value);
  const Write* earlier = index < earlier_writes_.size() ? &earlier_writes_[index] : nullptr;
  const bool is_as_before = earlier != nullptr && earlier->slot == slot && earlier->view.coincides_with(view);
  const std::uint64_t stamp = is_as_before ? earlier->stamp : ++last_stamp_;
  writes.push_back({slot, stamp, view, relabelled_by});
  slots_[slot] = {binding_, stamp, static_cast<std::uint32_t>(current_), index};
}

void Binder::add_command(const Label& kernel, std::span<const Address> touched) {
  Task& task = tasks_[current_];
  if (!entry_) {
    entry_ = task.entries.size();
    task.entries.push_back(pending_);
  }
  if (!kernel.text().empty()) entry().kernel = kernel;
  Command& command = task.commands.emplace_back(Command{*entry_});
  for (const Address address : touched) {
    if (address) command.buffers.push_back(address.buffer);
  }
}

void Binder::find_lifetimes() {
  lifetimes_.assign(buffers_.size(), {0, kNever, 0});
  size_t index = 0;
  for (const Task& task : tasks_) {
    for (const Command& command : task.commands) {
      for (const std::int32_t buffer : command.buffers) {
        Lifetime& lifetime = lifetimes_[buffer];
        if (lifetime.first == kNever) lifetime = {std::max<int64_t>(buffers_[buffer].bytes, 0), index};
        lifetime.last = index;
      }
      ++index;
    }
  }
}

const std::byte* Binder::host_data(std::int32_t buffer) const {
  return buffer < std::ssize(block_->values) ? fact({buffer}).constant.data() : buffers_[buffer].data;
}

}  // namespace brink
