#include "execute/counters/profile.h"

#include <algorithm>
#include <set>

#include "execute/counters/source_flow.h"

namespace brink {
namespace {

std::vector<std::string> names_of(const Origins& origins) {
  std::vector<std::string> names;
  for (const Origin& origin : origins) names.push_back(origin.name);
  return names;
}

bool only_moves(const StepInfo& step) { return step.op == kReorderOp || step.op == kTransferOp; }

std::optional<TensorInfo> result_of(const StepInfo& step) {
  if (!step.result) return std::nullopt;
  TensorInfo info{.type = step.result->element};
  if (!step.result->shape.is_ranked()) return info;
  info.shape.emplace();
  for (const Dim& dim : step.result->shape.dims()) info.shape->push_back({dim.known(), dim.known() ? "" : "?"});
  return info;
}

Counter fused_counter(const Origin& origin, const Counter& step, double runs) {
  return {.name = origin.name,
          .op = origin.op,
          .device = step.device,
          .kernel = step.kernel,
          .precision = step.precision,
          .status = Counter::Status::fused,
          .origins = {origin.name},
          .fused_into = step.name,
          .runs = runs};
}

}  // namespace

std::vector<size_t> Profile::add_steps(std::span<const StepInfo> steps, const std::string& device) {
  std::vector<size_t> keys;
  std::map<std::string, int> repeats;
  for (const StepInfo& step : steps) {
    const std::string name =
        format("{}\n{}\n{}\n{}\n{}", device, step.op, step.kernel, step.tensor, names_of(step.origins));
    const auto [entry, is_new] = step_by_name_.emplace(format("{}\n{}", name, repeats[name]++), steps_.size());
    if (is_new) steps_.push_back({step, device});
    keys.push_back(entry->second);
  }
  order_.reserve(steps_.capacity());
  return keys;
}

void Profile::record(size_t key, const StepInfo& step, double seconds) {
  Totals& totals = steps_[key].totals;
  if (totals.runs++ == 0) order_.push_back(key);
  totals.seconds += seconds;
  totals.last_seconds += seconds;
  totals.flops += step.flops;
  totals.bytes += step.bytes;
}

size_t Profile::add_body(std::vector<std::string> nodes, size_t owner) {
  Body added{std::move(nodes), owner};
  for (size_t i = 0; i < bodies_.size(); ++i) {
    if (bodies_[i].owner == added.owner && bodies_[i].nodes == added.nodes) return i;
  }
  bodies_.push_back(std::move(added));
  return bodies_.size() - 1;
}

void Profile::count_inference() {
  ++inferences_;
  for (const size_t step : order_) steps_[step].totals.last_seconds = 0;
}

void Profile::reset() {
  for (Step& step : steps_) step.totals = {};
  for (Body& body : bodies_) body.entered = false;
  order_.clear();
  inferences_ = 0;
}

std::vector<double> Profile::last_times() const {
  std::vector<double> times;
  times.reserve(order_.size());
  for (const size_t step : order_) times.push_back(steps_[step].totals.last_seconds * 1e6);
  return times;
}

std::vector<Counter> Profile::executed_counters() const {
  std::set<std::string> computed;
  for (const size_t step : order_) {
    if (only_moves(steps_[step].info)) continue;
    for (const Origin& origin : steps_[step].info.origins) computed.insert(origin.name);
  }

  std::vector<Counter> counters;
  const auto inferences = static_cast<double>(inferences_);
  for (const size_t step : order_) {
    const auto& [info, device, totals] = steps_[step];
    std::vector<std::string> origins = names_of(info.origins);
    // A layout change around a convolution is no part of that convolution, though a reader gave it that origin.
    if (only_moves(info)) std::erase_if(origins, [&](const std::string& name) { return computed.contains(name); });
    const std::string added = info.tensor.empty() ? info.op : format("{}({})", info.op, info.tensor);
    counters.push_back({.name = origins.empty() ? added : origins.front(),
                        .op = info.op,
                        .device = device,
                        .kernel = info.kernel,
                        .precision = info.precision,
                        .time_us = totals.seconds * 1e6 / inferences,
                        .origins = std::move(origins),
                        .runs = static_cast<double>(totals.runs) / inferences,
                        .flops = totals.flops / inferences,
                        .bytes = totals.bytes / inferences,
                        .result = result_of(info)});
  }

  const Counter* next = nullptr;
  for (size_t position = counters.size(); position-- > 0;) {
    Counter& counter = counters[position];
    const StepInfo& info = steps_[order_[position]].info;
    if (!counter.origins.empty()) {
      next = &counter;
    } else if (next != nullptr && only_moves(info) && info.tensor.empty()) {
      counter.name = format("{}(for {})", info.op, next->name);
    }
  }
  return counters;
}

std::vector<Counter> Profile::report(const SourceFlow& source) const {
  if (inferences_ == 0) return {};
  std::vector<Counter> counters = executed_counters();
  std::vector<std::string> tensors;
  for (const size_t step : order_) tensors.push_back(steps_[step].info.tensor);
  source.connect(counters, tensors);

  // For each source node: the step that covers it, and whether that step ran it.
  std::map<std::string, std::pair<size_t, bool>> covering;
  std::set<std::string> named;
  std::map<size_t, size_t> position_of;
  for (size_t position = 0; position < order_.size(); ++position) {
    const std::vector<std::string>& origins = counters[position].origins;
    if (!origins.empty()) named.insert(origins.front());
    for (const std::string& name : origins) covering.try_emplace(name, position, true);
    position_of[order_[position]] = position;
  }
  for (const Body& body : bodies_) {
    const auto owner = position_of.find(body.owner);
    if (body.entered || owner == position_of.end()) continue;
    for (const std::string& name : body.nodes) covering.try_emplace(name, owner->second, false);
  }

  const auto add_row = [&](const Origin& origin) {
    if (!named.insert(origin.name).second) return;
    const auto found = covering.find(origin.name);
    if (found == covering.end()) {
      counters.push_back(
          {.name = origin.name, .op = origin.op, .status = Counter::Status::folded, .origins = {origin.name}});
      return;
    }
    const auto [position, ran] = found->second;
    counters.push_back(fused_counter(origin, counters[position], ran ? counters[position].runs : 0));
  };
  for (const size_t step : order_) {
    for (const Origin& origin : steps_[step].info.origins) add_row(origin);
  }
  for (const Origin& origin : source.nodes()) add_row(origin);
  return counters;
}

std::string to_string(Counter::Status status) {
  return status == Counter::Status::executed ? "executed" : status == Counter::Status::fused ? "fused" : "folded";
}

}  // namespace brink
