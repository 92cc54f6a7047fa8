#include "brink/benchmark.h"
#include "brink/channels.h"
#include "brink/check.h"
#include "brink/placement.h"
#include "brink/quantize.h"
#include "brink/quantize_weights.h"
#include "errors.h"
#include "module.h"

namespace brink::python {

void assign(Samples& target, nb::handle reader, Here) {
  if (reader.is_none()) return;
  target.count = static_cast<size_t>(value_of<std::int64_t>(nb::object(reader[0])));
  target.read = [read = keep(nb::object(reader[1]))](size_t index) {
    return call_python(Passing::as_it_is, [&] {
      Sample sample;
      const nb::object values = nb::handle(read.get())(index);
      // A copy, since a data set may fill one buffer for every sample.
      for (const nb::handle value : values) {
        sample.inputs.push_back(to_tensor(value, "sample", std::to_string(index)).clone());
      }
      return sample;
    });
  };
}

void assign(CheckOptions& target, nb::handle options, Here) {
  const Fields fields(options);
  fields("layers", target.layers)("inside_every_step", target.inside_every_step)("tolerance", target.tolerance);
  fields("min_snr_db", target.min_snr_db)("timed_inferences", target.timed_inferences);
}

void assign(QuantizeOptions::Ranges& target, nb::handle value, Here) {
  using enum QuantizeOptions::Ranges;
  const std::string name = text_of(value);
  if (name != "least_error" && name != "min_max" && name != "percentile") {
    throw InvalidArgument("expected 'least_error', 'min_max' or 'percentile', not '{}'", name);
  }
  target = name == "least_error" ? least_error : name == "min_max" ? min_max : percentile;
}

void assign(QuantizeOptions& target, nb::handle options, Here) {
  const Fields fields(options);
  fields("bits", target.bits)("ranges", target.ranges)("percentile", target.percentile)("threads", target.threads);
  fields("per_channel", target.per_channel)("bias_correction", target.bias_correction)("symmetric", target.symmetric);
  fields("power_of_two", target.power_of_two)("layer_bits", target.layer_bits)("u8_inputs", target.u8_inputs);
  fields("target_snr_db", target.target_snr_db);
}

void assign(QuantizeWeightsOptions& target, nb::handle options, Here) {
  const Fields fields(options);
  fields("bits", target.bits)("block_size", target.block_size)("symmetric", target.symmetric);
  fields("layer_bits", target.layer_bits)("threads", target.threads);
}

void assign(BenchmarkOptions& target, nb::handle options, Here) {
  const Fields fields(options);
  fields("seconds", target.seconds)("iterations", target.iterations)("requests", target.requests);
  fields("asynchronous", target.asynchronous)("batch", target.batch);
}

nb::object py(const Report& report, Here) { return record("Report", report.title, report.summary, report.html()); }
nb::object py(const PlacementPiece& piece, Here) { return record("PlacementPiece", piece.device, piece.input_bytes); }

nb::object py(const NodePlacement& node, Here) {
  return record("NodePlacement", node.name, node.op, to_string(node.status), node.device, node.piece, node.reason);
}

nb::object py(const TensorPrecision& one, Here) {
  return record("TensorPrecision", one.name, one.type, one.scale, one.zero_point, one.clipped, one.snr_db);
}

nb::object py(const LayerWeights& layer, Here) {
  return record("LayerWeights", layer.name, layer.op, layer.shape, layer.bits, layer.snr_db, layer.note);
}

nb::object py(const LayerPrecision& layer, Here) {
  return record("LayerPrecision", layer.name, layer.op, layer.origins, layer.device, layer.declared, layer.precision,
                layer.weights, layer.result, layer.inputs, layer.note);
}

nb::object py(const Conversion& step, Here) { return record("Conversion", step.from, step.result, step.device); }

nb::object py(const PrecisionReport& report, Here) {
  return record("PrecisionReport", report.device, report.layers, report.conversions, report.outputs, report.has_run,
                report.samples, report.is_against_unrounded, report.notices,
                report.page("Precision on " + report.device));
}

nb::object py(const Deviation& error, Here) { return record("Deviation", error.max_abs, error.max_rel, error.snr_db); }

nb::object py(const ValueCensus& values, Here) {
  return record("ValueCensus", values.min, values.max, values.zeros, values.nans, values.infinities);
}

nb::object py(const CheckedLayer& layer, Here) {
  const auto fault = layer.fault == CheckedLayer::Fault::none ? std::nullopt : std::optional(to_string(layer.fault));
  return record("CheckedLayer", layer.name, layer.node, layer.op, layer.covers, layer.inputs, layer.inside,
                layer.device, layer.kernel, layer.precision, layer.time_us, layer.accumulated, layer.own, layer.values,
                layer.reference_values, layer.elements, layer.saturated, fault, layer.reason);
}

nb::object py(const Benchmark::Latency& ms, Here) {
  return record("Latency", ms.min, ms.median, ms.mean, ms.p99, ms.p999, ms.max);
}

nb::object py(const Roofline& line, Here) {
  return record("Roofline", line.arithmetic_share, line.bandwidth_share, line.lost_us);
}

namespace {

CheckSide side_of(nb::handle given) {
  const Fields fields(given);
  CheckSide side{nb::cast<const BoundModel&>(fields["model"]).model};
  fields("device", side.device);
  assign(side.options, fields["options"]);
  if (!fields["mapping"].is_none()) side.mapping = read_mapping(path_of(fields["mapping"]));
  return side;
}

nb::object place(const BoundModel& bound, nb::handle given_device, nb::handle given_options) {
  const std::string device = text_of(given_device);
  const auto options = value_of<CompileOptions>(given_options);
  const PlacementReport report = without_gil([&] { return query_placement(bound.model, device, options); });
  return record("PlacementReport", report.device, report.nodes, report.pieces, report.is_provisional, report.notices);
}

/// For the inputs and for the outputs, "first", "last" or "" for each.
nb::tuple find_channels(const BoundModel& bound) {
  const auto words = [](const std::vector<ChannelOrder>& orders) {
    nb::list list;
    for (const ChannelOrder order : orders) {
      list.append(order == ChannelOrder::first ? "first" : order == ChannelOrder::last ? "last" : "");
    }
    return list;
  };
  const ChannelOrders orders = channel_orders(bound.model);
  return nb::make_tuple(words(orders.inputs), words(orders.outputs));
}

nb::object report_precision(const BoundModel& bound, nb::handle given_device, nb::handle given_options,
                            nb::handle reader) {
  const std::string device = text_of(given_device);
  const auto options = value_of<CompileOptions>(given_options);
  const auto samples = value_of<Samples>(reader);
  return py(without_gil([&] { return precision_report(bound.model, device, options, samples); }), Here());
}

nb::object run_check(nb::handle given, nb::handle reference, bool is_dump, nb::handle reader,
                     nb::handle given_options) {
  const CheckSide tested = side_of(given);
  const auto samples = value_of<Samples>(reader);
  const auto options = value_of<CheckOptions>(given_options);
  const auto against = [&](const auto& other) {
    return without_gil([&] { return check(tested, other, samples, options); });
  };
  const CheckResult result = is_dump ? against(value_of<Dump>(reference)) : against(side_of(reference));
  const nb::object first_bad = result.ok() ? nb::none() : py(*result.first_bad(), Here());
  return record("CheckResult", result.tested, result.reference, result.layers, result.notices, result.warnings,
                first_bad, result.summary(), result.report());
}

nb::object run_record_dump(nb::handle given, nb::handle reader, nb::handle given_options) {
  const CheckSide side = side_of(given);
  const auto samples = value_of<Samples>(reader);
  const auto options = value_of<CheckOptions>(given_options);
  RecordedDump recorded = without_gil([&] { return record_dump(side, samples, options); });
  for (auto& [name, tensor] : recorded.dump) tensor = tensor.clone();  // It may be one of the model's own constants.
  return tuple_of(recorded.dump, recorded.notices);
}

/// Also what lets Ctrl-C through.
template <class... Arguments>
std::function<void(Arguments...)> progress_to(nb::handle function) {
  return [function](Arguments... arguments) {
    call_python(Passing::as_it_is, [&] {
      check_signals();
      if (!function.is_none()) function(py(arguments)...);
    });
  };
}

nb::object run_benchmark(const BoundCompiledModel& bound, nb::handle arrays, nb::handle given_options,
                         nb::handle progress) {
  std::vector<Tensor> inputs;
  for (const TensorInfo& input : bound.model.inputs()) {
    inputs.push_back(to_tensor(nb::object(arrays[inputs.size()]), "input", input.name, input.type));
  }
  auto options = value_of<BenchmarkOptions>(given_options);
  options.progress = progress_to<double>(progress);
  Benchmark result = without_gil([&] { return benchmark(bound.model, {inputs}, options); });
  result.options.progress = nullptr;
  std::vector<Roofline> rooflines;
  for (const Counter& counter : result.counters) rooflines.push_back(result.roofline(counter));
  const auto page = result.counters.empty() ? std::nullopt : std::optional(result.report());
  return record("Benchmark", result.device, result.notices, result.first_inference_ms, result.iterations,
                result.duration_ms, result.latency_ms, result.throughput, result.peak_memory_bytes,
                record("Counters", result.counters), rooflines, page, nb::cast(result, nb::rv_policy::copy));
}

nb::object save_statistics(const Benchmark& result, nb::handle folder, nb::handle counters, bool json) {
  using enum StatisticsOptions::Counters;
  const std::string kind = text_of(counters);
  if (kind != "none" && kind != "average" && kind != "detailed") {
    throw InvalidArgument("counters: expected 'none', 'average' or 'detailed', not '{}'", kind);
  }
  return py(result.save_statistics(path_of(folder), {kind == "none"      ? none
                                                     : kind == "average" ? average
                                                                         : detailed,
                                                     json}));
}

nb::object run_quantize(const BoundModel& bound, nb::handle reader, nb::handle given_options, nb::handle progress) {
  const auto samples = value_of<Samples>(reader);
  auto options = value_of<QuantizeOptions>(given_options);
  options.progress = progress_to<std::string_view, double>(progress);
  const QuantizeResult result = without_gil([&] { return quantize(bound.model, samples, options); });
  return tuple_of(nb::cast(BoundModel{result.model}), result.report, result.widened, result.reaches_target,
                  result.trials, result.warnings, result.byte_inputs);
}

nb::object run_quantize_weights(const BoundModel& bound, nb::handle given_options, nb::handle progress) {
  auto options = value_of<QuantizeWeightsOptions>(given_options);
  options.progress = progress_to<double>(progress);
  const QuantizeWeightsResult result = without_gil([&] { return quantize_weights(bound.model, options); });
  return tuple_of(nb::cast(BoundModel{result.model}), result.layers, result.bytes_before, result.bytes_after);
}

}  // namespace

void bind_analysis(nb::module_& module) {
  nb::class_<Benchmark>(module, "BenchmarkFiles")
      .def("save_trace", [](const Benchmark& self, nb::handle path) { self.save_trace(path_of(path)); })
      .def("save_execution_graph",
           [](const Benchmark& self, nb::handle path) { self.save_execution_graph(path_of(path)); })
      .def("save_statistics", save_statistics, nb::arg("folder"), nb::arg("counters") = "none",
           nb::arg("json") = false);
  module.def("query_placement", place);
  module.def("channel_orders", find_channels);
  module.def("precision_report", report_precision, nb::arg(), nb::arg(), nb::arg(), kMayBeNone);
  module.def("check", run_check, nb::arg(), nb::arg(), nb::arg(), kMayBeNone, nb::arg());
  module.def("record_dump", run_record_dump, nb::arg(), kMayBeNone, nb::arg());
  module.def("benchmark", run_benchmark, nb::arg(), nb::arg(), nb::arg(), kMayBeNone);
  module.def("quantize", run_quantize, nb::arg(), kMayBeNone, nb::arg(), kMayBeNone);
  module.def("quantize_weights", run_quantize_weights, nb::arg(), nb::arg(), kMayBeNone);
}

}  // namespace brink::python
