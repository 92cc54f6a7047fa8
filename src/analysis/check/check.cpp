#include "brink/check.h"
#include "base/errors.h"

#include <algorithm>

#include "analysis/check/dump.h"
#include "analysis/check/inquiry.h"
#include "api/model_access.h"
#include "base/numbers.h"
#include "extension/operators/catalog.h"

namespace brink {
namespace {

using namespace checking;

Steps steps_of(const Samples& samples, const Subject& subject) {
  return {samples ? samples.count : 0, [&](size_t step) { return subject.interpret(samples, step); }};
}

std::set<ValueId> values_of(const Topology& topology, const std::vector<size_t>& entries) {
  std::set<ValueId> values;
  for (const size_t entry : entries) values.insert(topology.entries[entry].value);
  values.erase(ValueId{});
  return values;
}

/// The dump's own inputs. Samples fill in those that it lacks, and must agree with the others.
std::vector<Stored> inputs_for_dump(const DumpContents& dump, size_t step, const Subject& subject,
                                    const Samples& samples) {
  const std::vector<TensorInfo>& ports = subject.compiled().inputs();
  const bool is_given = samples && step < samples.count;
  std::vector<Stored> inputs = is_given ? subject.interpret(samples, step) : std::vector<Stored>(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto saved = dump.steps[step].find({Key::Role::tensor, ports[i].name});
    if (saved == dump.steps[step].end()) {
      if (is_given) continue;
      throw InvalidArgument("the dump does not hold input '{}'\n  hint: give the data that it was made with, with {}",
                            ports[i].name, Remedy::check_data);
    }
    Stored input = saved->second;
    if (is_given && !is_float(input.tensor.type()) && !input.quantization) input.quantization = inputs[i].quantization;
    if (is_given && Tally::of(inputs[i], input).deviation().max_abs != 0) {
      throw InvalidArgument("the dump was made with other data for input '{}'\n  hint: leave out {}, to use the dump's",
                            ports[i].name, Remedy::check_data);
    }
    inputs[i] = input;
  }
  return inputs;
}

}  // namespace

CheckResult check(const CheckSide& tested, const CheckSide& given_reference, const Samples& samples,
                  const CheckOptions& options) {
  CheckSide reference = given_reference;
  reference.options.seed = tested.options.seed;
  const bool by_nodes = !tested.mapping.empty() || !reference.mapping.empty();
  const Graph& graph = ModelAccess::graph(tested.model);
  const Graph& reference_graph = ModelAccess::graph(reference.model);
  const Topology ours(graph, tested.mapping, by_nodes);
  const Topology theirs(reference_graph, reference.mapping, by_nodes);
  const Pairing pairing(ours, theirs);
  const Subject subject(tested, pairing.tested_names);
  LiveYardstick yardstick(reference, pairing);

  Opponent opponent{theirs, pairing, yardstick, yardstick.subject().title(), {}, &graph != &reference_graph};
  if (!yardstick.subject().is_unfused()) {
    opponent.unfused = [&](const std::vector<size_t>& entries) -> std::unique_ptr<Yardstick> {
      const auto is_in_body = [&](size_t entry) { return !theirs.entries[entry].value; };
      if (std::none_of(entries.begin(), entries.end(), is_in_body)) {
        return std::make_unique<LiveYardstick>(reference, pairing, values_of(theirs, entries));
      }
      return std::make_unique<LiveYardstick>(on_reference_device(reference), pairing);
    };
  }
  CheckResult result = inquire(tested, ours, subject, opponent, steps_of(samples, subject), options);
  for (const std::string& notice : yardstick.subject().compiled().notices()) {
    // That the reference leaves the user's GPU kernels out is the point of it.
    if (notice.ends_with(extension::kKernelsLeftOut)) continue;
    if (std::count(result.notices.begin(), result.notices.end(), notice) == 0) result.notices.push_back(notice);
  }
  return result;
}

CheckResult check(const CheckSide& tested, const Dump& reference, const Samples& samples, const CheckOptions& options) {
  const Topology ours(ModelAccess::graph(tested.model), tested.mapping);
  const DumpContents dump = decode_dump(reference, ours);
  const Topology theirs = topology_of(dump, ours);
  const Pairing pairing(ours, theirs);
  const Subject subject(tested, pairing.tested_names);
  DumpYardstick yardstick(dump, pairing.reference_names);
  if (samples && samples.count > dump.steps.size()) {
    throw InvalidArgument("{} samples are given, and the dump holds {}", samples.count, dump.steps.size());
  }
  const Steps steps{dump.steps.size(), [&](size_t step) { return inputs_for_dump(dump, step, subject, samples); }};
  const std::string title = dump.title.empty() ? "a dump" : "a dump of " + dump.title;
  return inquire(tested, ours, subject, {theirs, pairing, yardstick, title}, steps, options);
}

RecordedDump record_dump(const CheckSide& side, const Samples& samples, const CheckOptions& options) {
  const Topology topology(ModelAccess::graph(side.model));
  const Pairing pairing(topology, topology);
  const std::set<size_t> requested = requested_units(side, topology, options);
  Naming naming = pairing.tested_names;
  std::vector<size_t> kept_apart;
  for (const auto& [key, pair] : pairing.pairs) {
    if (key.role != Key::Role::tensor) continue;
    const Topology::Entry& entry = topology.entries[pair.tested];
    const bool is_asked = options.inside_every_step || requested.contains(*entry.unit);
    if (is_asked && !entry.origin.op.empty()) kept_apart.push_back(pair.tested);
    if (is_asked || options.layers.empty()) continue;
    for (const size_t member : topology.units[*entry.unit].members) {
      for (const std::string& name : topology.entries[member].names) naming.erase({Key::Role::tensor, name});
    }
  }

  const Subject subject(side, naming, values_of(topology, kept_apart));
  const Steps steps = steps_of(samples, subject);
  if (steps.count == 0) throw InvalidArgument("a dump needs at least one sample");
  DumpContents dump{subject.title(), topology.has_half_weights};
  Subject::Lane lane(subject);
  for (size_t step = 0; step < steps.count; ++step) {
    const std::vector<Stored> inputs = subject.fitted(steps.inputs(step));
    Trace& trace = dump.steps.emplace_back(lane.trace(inputs));
    for (size_t i = 0; i < inputs.size(); ++i) trace[{Key::Role::tensor, topology.inputs[i].first}] = inputs[i];
  }
  return {encode_dump(dump), subject.compiled().notices()};
}

}  // namespace brink
