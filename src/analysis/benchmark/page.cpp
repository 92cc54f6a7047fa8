// A benchmark as a Report.
#include <algorithm>

#include "analysis/benchmark/wording.h"
#include "base/text.h"

namespace brink {
namespace {

Report::Cell cell_of(std::optional<double> figure, double factor = 1) {
  return figure ? Report::Cell(*figure * factor) : Report::Cell();
}

std::vector<Report::Column> time_columns() {
  using enum Report::Column::Worse;
  return {{"Time (µs)", higher},
          {"Share (%)", higher},
          {"Lost (µs)", higher},
          {"Arithmetic (%)", lower},
          {"Bandwidth (%)"},
          {"Status"},
          {"Kernel"},
          {"Device"},
          {"Precision"},
          {"Result"},
          {"MFLOP", higher},
          {"Data (kB)", higher},
          {"Runs"},
          {"Covers"}};
}

std::string status_of(const Counter& counter) {
  if (counter.status != Counter::Status::fused) return to_string(counter.status);
  return (counter.runs > 0 ? "fused into " : "not run by ") + counter.fused_into;
}

Report::Row time_row(const Benchmark& result, const Counter& counter, double total_us) {
  const Roofline line = result.roofline(counter);
  const auto if_executed = [&](double figure) { return is_executed(counter) ? Report::Cell(figure) : Report::Cell(); };
  const auto if_known = [](double figure) { return figure > 0 ? Report::Cell(figure) : Report::Cell(); };
  return {.name = counter.name,
          .op = counter.op,
          .cells = {if_executed(counter.time_us), if_executed(total_us > 0 ? 100 * counter.time_us / total_us : 0),
                    cell_of(line.lost_us), cell_of(line.arithmetic_share, 100), cell_of(line.bandwidth_share, 100),
                    status_of(counter), counter.kernel, counter.device,
                    counter.precision ? to_string(*counter.precision) : "",
                    counter.result ? to_string(*counter.result) : "", if_known(counter.flops / 1e6),
                    if_known(counter.bytes / 1e3), if_known(counter.runs == 1 ? 0 : counter.runs),
                    counter.origins.size() > 1 ? join(counter.origins, ", ") : ""},
          .inputs = counter.inputs,
          .table_only = !is_executed(counter)};
}

std::string time_summary(const Benchmark& result, double total_us) {
  std::string summary = format("The median inference takes {:.4g} ms.", result.latency_ms.median);
  if (total_us > 0) {
    const Counter& slowest =
        *std::max_element(result.counters.begin(), result.counters.end(),
                          [](const Counter& a, const Counter& b) { return a.time_us < b.time_us; });
    summary += format(" Its steps add up to {:.4g} ms, of which '{}' takes the most: {:.1f}%.", total_us / 1000,
                      slowest.name, 100 * slowest.time_us / total_us);
  }
  for (const std::string& notice : result.notices) summary += "\n" + notice;
  return summary;
}

std::vector<std::pair<std::string, std::string>> time_facts(const Benchmark& result) {
  const Benchmark::Latency& latency = result.latency_ms;
  std::vector<std::pair<std::string, std::string>> facts{
      {"Latency: min, median, 99%", format("{:.4g}, {:.4g}, {:.4g} ms", latency.min, latency.median, latency.p99)},
      {"Throughput", format("{:.1f} FPS", result.throughput)},
      {"Inferences", format("{}, {} at a time", result.iterations, result.options.requests)},
      {"First inference", format("{:.4g} ms", result.first_inference_ms)}};
  if (result.read_ms && result.compile_ms)
    facts.emplace_back("Load", format("{:.1f} ms", *result.read_ms + *result.compile_ms));
  if (const auto bytes = result.peak_memory_bytes) {
    facts.emplace_back("Peak memory", format("{:.1f} MB", static_cast<double>(*bytes) / 1e6));
  }
  for (const DevicePeak& peak : result.peaks) facts.emplace_back("Measured peak of " + peak.device, to_string(peak));
  return facts;
}

}  // namespace

Report Benchmark::report() const {
  require_counters(*this, "a report");
  double total_us = 0;
  for (const Counter& counter : counters) total_us += counter.time_us;
  Report page{.title = format("Time by layer: {} on {}", model.substr(model.rfind('/') + 1), device),
              .summary = time_summary(*this, total_us),
              .facts = time_facts(*this),
              .columns = time_columns()};
  for (const Counter& counter : counters) page.rows.push_back(time_row(*this, counter, total_us));
  return page;
}

}  // namespace brink
