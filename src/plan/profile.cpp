#include "plan/profile.h"

#include <algorithm>
#include <set>

#include "ops/control_flow.h"

namespace brink {
namespace {

std::vector<std::string> names_of(const Origins& origins) {
  std::vector<std::string> names;
  for (const Origin& origin : origins) names.push_back(origin.name);
  return names;
}

void append_node_names(const Graph& graph, std::vector<std::string>& names) {
  for (const Node& node : graph.nodes()) {
    for (const Origin& origin : node.origins) names.push_back(origin.name);
    for (const Graph* body : ops::bodies_of(node.op)) append_node_names(*body, names);
  }
}

}  // namespace

std::vector<size_t> Profile::add_steps(std::span<const StepInfo> steps, const std::string& device) {
  std::vector<size_t> keys;
  std::map<std::string, int> repeats;
  for (const StepInfo& step : steps) {
    const std::string key = format("{}\n{}\n{}\n{}", device, step.op, step.kernel, names_of(step.origins));
    const auto [entry, is_new] = step_by_key_.emplace(format("{}\n{}", key, repeats[key]++), steps_.size());
    if (is_new) steps_.push_back({step, device});
    keys.push_back(entry->second);
  }
  order_.reserve(steps_.capacity());
  return keys;
}

void Profile::record(size_t step, double seconds) {
  steps_[step].seconds += seconds;
  if (!steps_[step].ran) order_.push_back(step);
  steps_[step].ran = true;
}

size_t Profile::add_body(const Graph& body) {
  std::vector<std::string> nodes;
  append_node_names(body, nodes);
  for (size_t i = 0; i < bodies_.size(); ++i) {
    if (bodies_[i].nodes == nodes) return i;
  }
  bodies_.push_back({std::move(nodes)});
  return bodies_.size() - 1;
}

void Profile::reset() {
  for (Step& step : steps_) {
    step.seconds = 0;
    step.ran = false;
  }
  for (Body& body : bodies_) body.entered = false;
  order_.clear();
  inferences_ = 0;
}

std::vector<Counter> Profile::report(const Origins& source_nodes) const {
  std::vector<Counter> counters;
  if (inferences_ == 0) return counters;
  std::set<std::string> reported;
  for (const size_t index : order_) {
    if (const Origins& origins = steps_[index].info.origins; !origins.empty()) reported.insert(origins.front().name);
  }

  for (const size_t index : order_) {
    const auto& [info, device, seconds, ran] = steps_[index];
    Counter counter{.name = info.origins.empty() ? info.op : info.origins.front().name,
                    .op = info.op,
                    .device = device,
                    .kernel = info.kernel,
                    .precision = info.precision,
                    .time_us = seconds * 1e6 / static_cast<double>(inferences_),
                    .origins = names_of(info.origins)};
    counters.push_back(counter);
    counter.status = Counter::Status::fused;
    counter.time_us = 0;
    for (const Origin& origin : info.origins) {
      if (!reported.insert(origin.name).second) continue;
      counter.name = origin.name;
      counter.op = origin.op;
      counter.origins = {origin.name};
      counters.push_back(counter);
    }
  }

  for (const Body& body : bodies_) {
    if (!body.entered) reported.insert(body.nodes.begin(), body.nodes.end());
  }
  for (const Origin& origin : source_nodes) {
    if (!reported.insert(origin.name).second) continue;
    counters.push_back(
        {.name = origin.name, .op = origin.op, .status = Counter::Status::folded, .origins = {origin.name}});
  }
  return counters;
}

StepInfo step_of(const Graph& graph, const Node& node, std::string kernel) {
  StepInfo step{.op = std::string(node.op.name()), .kernel = std::move(kernel), .origins = node.origins};
  if (!node.outputs.empty()) step.precision = graph.element(node.outputs.front());
  return step;
}

std::string to_string(Counter::Status status) {
  return status == Counter::Status::executed ? "executed" : status == Counter::Status::fused ? "fused" : "folded";
}

}  // namespace brink
