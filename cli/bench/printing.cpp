#include "bench/printing.h"

#include <algorithm>

#include "base/json/json.h"
#include "console.h"
#include "model_flags.h"

namespace brink::cli {
namespace {

using InputSets = std::vector<std::vector<Tensor>>;

double load_ms(const Benchmark& result) { return result.read_ms.value() + result.compile_ms.value(); }

Json latency_json(const Benchmark::Latency& latency, double percentile) {
  Json::Members members{{"min", latency.min}, {"median", latency.median}, {"mean", latency.mean},
                        {"p99", latency.p99}, {"p999", latency.p999},     {"max", latency.max}};
  if (percentile != 50) members.emplace_back("chosen", latency.chosen);
  return Json::object(members);
}

Json counter_json(const Benchmark& result, const Counter& counter) {
  const Roofline line = result.roofline(counter);
  return Json::object({{"name", counter.name},
                       {"op", counter.op},
                       {"device", counter.device},
                       {"kernel", counter.kernel},
                       {"precision", counter.precision ? to_string(*counter.precision) : ""},
                       {"status", to_string(counter.status)},
                       {"time_us", counter.time_us},
                       {"origins", counter.origins},
                       {"fused_into", counter.fused_into.empty() ? Json() : counter.fused_into},
                       {"runs", counter.runs},
                       {"flops", counter.flops},
                       {"bytes", counter.bytes},
                       {"arithmetic_share", line.arithmetic_share},
                       {"bandwidth_share", line.bandwidth_share},
                       {"lost_us", line.lost_us}});
}

Json peak_json(const DevicePeak& peak) {
  Json::Members flops;
  for (const auto& [precision, rate] : peak.flops_per_second) flops.emplace_back(to_string(precision), rate);
  return Json::object({{"device", peak.device},
                       {"flops_per_second", Json::object(flops)},
                       {"bytes_per_second", peak.bytes_per_second}});
}

Json shapes_json(const Benchmark& result, const InputSets& sets) {
  std::vector<Json> list;
  for (const Benchmark::Latency& latency : result.latency_ms_by_inputs) {
    Json::Members shapes;
    for (const Tensor& tensor : sets[list.size()])
      shapes.emplace_back(result.inputs[shapes.size()].name, tensor.shape());
    list.push_back(Json::object(
        {{"shapes", Json::object(shapes)}, {"latency_ms", latency_json(latency, result.options.percentile)}}));
  }
  return list;
}

std::vector<Counter> chosen_counters(const Benchmark& result, const Printing& printing) {
  std::vector<Counter> counters = result.counters;
  if (printing.only_executed) {
    std::erase_if(counters, [](const Counter& counter) { return counter.status != Counter::Status::executed; });
  }
  const auto is_slower = [](const Counter& a, const Counter& b) { return a.time_us > b.time_us; };
  if (printing.slowest_first) std::stable_sort(counters.begin(), counters.end(), is_slower);
  return counters;
}

void print_document(const Benchmark& result, const InputSets& sets, const Printing& printing) {
  Json::Members members{{"device", result.device},
                        {"load_ms", load_ms(result)},
                        {"first_inference_ms", result.first_inference_ms},
                        {"requests", result.options.requests},
                        {"iterations", result.iterations},
                        {"duration_ms", result.duration_ms},
                        {"latency_ms", latency_json(result.latency_ms, result.options.percentile)},
                        {"throughput", result.throughput},
                        {"peak_memory_bytes", result.peak_memory_bytes}};
  if (!result.latency_ms_by_inputs.empty()) members.emplace_back("by_shape", shapes_json(result, sets));
  if (!result.counters_by_request.empty()) {
    std::vector<Json> peaks;
    for (const DevicePeak& peak : result.peaks) peaks.push_back(peak_json(peak));
    std::vector<Json> counters;
    for (const Counter& counter : chosen_counters(result, printing)) counters.push_back(counter_json(result, counter));
    members.insert(members.end(), {{"peaks", peaks}, {"counters", counters}});
  }
  write_result(Json::object(members).text());
}

std::string name_with_step(const Counter& counter) {
  return counter.fused_into.empty() ? counter.name : format("{}  (in {})", counter.name, counter.fused_into);
}

void print_counters(const Benchmark& result, const Printing& printing) {
  const auto percent = [](std::optional<double> share) { return share ? format("{:5.0f}%", 100 * *share) : ""; };
  double total_us = 0;
  for (const Counter& counter : result.counters) total_us += counter.time_us;
  std::vector<std::vector<std::string>> rows{
      {" time (us)", " share", " arith", "memory", " lost (us)", "status", "op", "device", "kernel", "type", "name"}};
  for (const Counter& counter : chosen_counters(result, printing)) {
    const bool timed = counter.status == Counter::Status::executed && total_us > 0;
    const bool skipped = counter.status == Counter::Status::fused && counter.runs == 0;
    const Roofline line = result.roofline(counter);
    rows.push_back({timed ? format("{:10.2f}", counter.time_us) : "",
                    timed ? format("{:5.1f}%", 100 * counter.time_us / total_us) : "", percent(line.arithmetic_share),
                    percent(line.bandwidth_share), line.lost_us ? format("{:10.2f}", *line.lost_us) : "",
                    skipped ? "not run" : to_string(counter.status), counter.op, counter.device, counter.kernel,
                    counter.precision ? to_string(*counter.precision) : "", name_with_step(counter)});
  }
  rows.push_back({format("{:10.2f}", total_us), "", "", "", "", "total"});
  if (result.peaks.empty()) {
    for (std::vector<std::string>& row : rows) row.erase(row.begin() + 2, row.begin() + 5);
  }
  print_table(rows);
  print("");
  for (const DevicePeak& peak : result.peaks) print("Peak:       {} as measured on {}", peak, peak.device);
}

void print_latency(const Benchmark::Latency& latency, double percentile) {
  if (percentile != 50) print("   {} percentile: {:.4f} ms", percentile, latency.chosen);
  print("   Median:  {:.4f} ms", latency.median);
  print("   Average: {:.4f} ms", latency.mean);
  print("   Min:     {:.4f} ms", latency.min);
  print("   Max:     {:.4f} ms", latency.max);
  print("   99%:     {:.4f} ms", latency.p99);
  print("   99.9%:   {:.4f} ms", latency.p999);
}

/// The lines from "Count" on are benchmark_app's, which scripts search for.
void print_summary(const Benchmark& result, const InputSets& sets, const Printing& printing) {
  const BenchmarkOptions& options = result.options;
  print("Device:     {}{}", result.device,
        options.requests > 1 ? format(", {} requests at once", options.requests) : "");
  print("Load:       {:.2f} ms, then {:.2f} ms for the first inference", load_ms(result), result.first_inference_ms);
  if (const auto bytes = result.peak_memory_bytes) {
    print("Memory:     {} at the peak", with_prefix(static_cast<double>(*bytes), "B"));
  }
  print("Count:      {} iterations", result.iterations);
  print("Duration:   {:.2f} ms", result.duration_ms);
  print("Latency:    {:.4f} ms", result.latency_ms.chosen);
  print_latency(result.latency_ms, options.percentile);
  for (size_t set = 0; printing.latency_by_shape && set < result.latency_ms_by_inputs.size(); ++set) {
    std::vector<std::string> shapes;
    for (const Tensor& tensor : sets[set])
      shapes.push_back(format("{}{}", result.inputs[shapes.size()].name, tensor.shape()));
    print("For {}:", join(shapes, ", "));
    print_latency(result.latency_ms_by_inputs[set], options.percentile);
  }
  print("Throughput: {:.2f} FPS", result.throughput);
}

}  // namespace

FlagGroup printing_flags() {
  return {
      "Results",
      {{"--counters --pc", "", "Show what became of each node, its time, and its share of the device's peak"},
       {"--pcsort", "sort|simple_sort|no_sort", "The counters, slowest first; simple_sort shows only those that ran"},
       {"--pcseq", "", "Show the latency for each shape of -data_shape"},
       kJsonFlag}};
}

Printing::Printing(const Arguments& arguments)
    : json(arguments.has("--json")),
      counters(arguments.has("--counters") || arguments.has("--pcsort")),
      latency_by_shape(arguments.has("--pcseq")) {
  const std::string order = arguments.choice("--pcsort", {"sort", "simple_sort", "no_sort"}).value_or("no_sort");
  slowest_first = order != "no_sort";
  only_executed = order == "simple_sort";
}

void Printing::print(const Benchmark& result, const InputSets& sets) const {
  if (json) return print_document(result, sets, *this);
  if (counters) print_counters(result, *this);
  print_summary(result, sets, *this);
}

}  // namespace brink::cli
