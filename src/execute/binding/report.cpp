#include <algorithm>

#include "execute/binding/binder.h"
#include "ops/elementwise/where.h"

// The part of Binder that describes a binding. It allocates freely, since only counters and observers ask.
namespace brink {

StepInfo Binder::describe_entry(const Entry& entry, std::span<const Origins> relabelled_by) const {
  StepInfo info;
  if (const Step* step = entry.step) {
    std::vector<const Node*> nodes;
    for (const Node& node : std::span(step->nodes).subspan(step->main)) nodes.push_back(&node);
    info = step_of(sizes_, nodes, "");
    for (const Node& node : std::span(step->nodes).first(step->main)) {
      info.origins.insert(info.origins.end(), node.origins.begin(), node.origins.end());
    }
    const ValueId operand = step->input(step->node().op.is<ops::Where>() ? 1 : 0);
    info.precision = entry.work.precision.value_or(element(operand ? operand : step->result()));
  } else {
    info = move_step(kReorderOp, {entry.type, entry.shape}, entry.moved ? block_->value(entry.moved).label : "", "");
    if (entry.moved) info.origins = relabelled_by[entry.moved.index];
  }
  info.kernel = entry.kernel.text();
  // A step that only copies is charged with what it copies: the parts of a Concat may already be in place.
  if (info.kernel == "copy") info.bytes = entry.copied_bytes;
  info.flops = entry.work.flops + (entry.work.is_total ? 0 : info.flops);
  info.bytes = entry.work.bytes + (entry.work.is_total ? 0 : info.bytes);
  return info;
}

/// Lets an observer see those results of a step that have a source name and are read. That adds no command, and keeps
/// no memory for longer.
void Binder::add_probes(size_t task, size_t after, size_t first_entry, BindingReport& report) const {
  const Task& bound = tasks_[task];
  const Node& last = block_->steps[task].nodes.back();
  const auto is_last_step = [&](const Entry& entry) {
    return entry.step != nullptr && entry.step->result() == last.outputs[0];
  };
  const auto* const entry = std::ranges::find_if(bound.entries, is_last_step);
  for (const Write& write : bound.writes) {
    const ValueId value{static_cast<std::int32_t>(write.slot / kRoles)};
    const ValueInfo& info = block_->value(value);
    if (write.slot == slot_of(Role::summary, value) && !report.places.empty() && report.places.back().value == value) {
      report.places.back().summary = write.view;
    }
    const bool is_result = info.producer == task && (last.outputs.size() > 1 || value == last.outputs[0]);
    if (write.slot != slot_of(Role::view, value) || !is_result || info.names.empty() || !info.last_reader) continue;

    const View& view = write.view;
    const std::int32_t buffer = view.address.buffer;
    // A view that no later command reads may lie in arena memory that has been handed on.
    const bool is_held = !is_temporary(buffer) || (is_used(buffer) && after <= lifetimes_[buffer].last + 1);
    if (!is_held || host_data(buffer) != nullptr) continue;
    bool is_writable = std::ranges::count(block_->inputs, ValueId{buffer}) == 0;
    for (size_t axis = 0; axis < view.rank(); ++axis) {
      if (view.strides[axis] <= 0 && view.shape[axis] > 1) is_writable = false;
    }
    report.places.push_back({value, view, after, is_writable});
    report.probes.push_back({view.type, view.shape, info.fact.type.quantization, info.names});
    if (entry != bound.entries.end()) report.probes.back().step = first_entry + (entry - bound.entries.begin());
  }
}

BindingReport Binder::report() const {
  constexpr size_t kMostOrigins = 16;
  BindingReport report;
  // By value: the source nodes that only relabelled it. A change of layout does their work.
  std::vector<Origins> relabelled_by(block_->values.size());
  size_t commands = 0;
  for (size_t task = 0; task < tasks_.size(); ++task) {
    const Task& bound = tasks_[task];
    const size_t first_entry = report.steps.size();
    for (const Entry& entry : bound.entries) report.steps.push_back(describe_entry(entry, relabelled_by));
    for (const Write& write : bound.writes) {
      if (write.slot % kRoles != static_cast<size_t>(Role::view)) continue;
      Origins origins;
      if (const Node* node = write.relabelled_by) {
        if (const Origins& earlier = relabelled_by[node->inputs[0].index]; earlier.size() < kMostOrigins)
          origins = earlier;
        origins.insert(origins.end(), node->origins.begin(), node->origins.end());
      }
      relabelled_by[write.slot / kRoles] = std::move(origins);
    }
    commands += bound.commands.size();
    if (task < block_->steps.size()) add_probes(task, commands, first_entry, report);
  }
  return report;
}

}  // namespace brink
