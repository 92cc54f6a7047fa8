#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

#include "base/errors.h"
#include "commands/commands.h"
#include "console.h"
#include "data/inputs.h"
#include "device_flags.h"
#include "json.h"
#include "latencies.h"
#include "model_flags.h"
#include "noise.h"
#include "stream_flags.h"

namespace brink::cli {
namespace {

using Clock = std::chrono::steady_clock;
constexpr double kDefaultSeconds = 5;

double milliseconds(Clock::duration duration) { return std::chrono::duration<double, std::milli>(duration).count(); }

/// As in benchmark_app, a run goes on until it has reached both.
struct Length {
  std::int64_t iterations;
  double milliseconds;
};

struct Measurement {
  std::string device;
  double load_ms = 0;
  double first_inference_ms = 0;
  double duration_ms = 0;
  Latencies latencies;
  double throughput = 0;
  std::optional<std::int64_t> peak_memory_bytes;
  std::optional<std::vector<Counter>> counters;
};

Length length_of(const Arguments& arguments) {
  const auto iterations = arguments.integer("--niter", 1, INT64_MAX);
  const auto seconds = arguments.real("--time");
  if (seconds && *seconds <= 0) throw InvalidArgument("--time: expected more than 0 seconds, not {}", *seconds);
  return {iterations.value_or(1), 1000 * seconds.value_or(iterations ? 0 : kDefaultSeconds)};
}

/// getrusage() would count the process that started this one too.
std::optional<std::int64_t> peak_memory_bytes() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> status(std::fopen("/proc/self/status", "re"), std::fclose);
  std::array<char, 256> line{};
  while (status && std::fgets(line.data(), line.size(), status.get()) != nullptr) {
    long kilobytes = 0;
    if (std::sscanf(line.data(), "VmHWM: %ld", &kilobytes) == 1) return std::int64_t{1024} * kilobytes;
  }
  return std::nullopt;
}

void time_inferences(Request& request, const Length& length, Measurement& result) {
  ProgressBar progress;
  const auto start = Clock::now();
  for (double done = 0; done < 1;) {
    const auto before = Clock::now();
    request.infer();
    const auto after = Clock::now();
    result.latencies.add(milliseconds(after - before));
    result.duration_ms = milliseconds(after - start);
    done = static_cast<double>(result.latencies.count()) / static_cast<double>(length.iterations);
    if (length.milliseconds > 0) done = std::min(done, result.duration_ms / length.milliseconds);
    progress.show(done);
  }
}

Measurement measure(const Arguments& arguments) {
  const Length length = length_of(arguments);
  Measurement result;
  auto start = Clock::now();
  Model model = streaming_form(load_model(arguments), arguments);
  const Habits habits = habits_of(model, arguments);
  const CompiledModel compiled = compile(std::move(model), arguments);
  Request request = compiled.create_request();
  result.load_ms = milliseconds(Clock::now() - start);
  result.device = compiled.device();

  Feed feed = read_inputs(arguments.all("-i"), compiled.inputs(), habits);
  fill_with_noise(feed.tensors, compiled.inputs());
  for (size_t i = 0; i < feed.tensors.size(); ++i) request.set_input(i, feed.tensors[i]);
  start = Clock::now();
  request.infer();
  result.first_inference_ms = milliseconds(Clock::now() - start);
  if (arguments.has("--counters")) request.reset_counters();

  time_inferences(request, length, result);
  const auto batch = static_cast<double>(arguments.integer("--batch", 1, INT64_MAX).value_or(1));
  result.throughput = batch * static_cast<double>(result.latencies.count()) * 1000 / result.duration_ms;
  result.peak_memory_bytes = peak_memory_bytes();
  if (arguments.has("--counters")) result.counters = request.counters();
  return result;
}

Json counters_json(const std::vector<Counter>& counters) {
  std::vector<Json> list;
  for (const Counter& counter : counters) {
    list.push_back(Json::object({{"name", counter.name},
                                 {"op", counter.op},
                                 {"device", counter.device},
                                 {"kernel", counter.kernel},
                                 {"precision", counter.precision ? to_string(*counter.precision) : ""},
                                 {"status", to_string(counter.status)},
                                 {"time_us", counter.time_us},
                                 {"origins", counter.origins}}));
  }
  return list;
}

void print_json(const Measurement& result) {
  const Latencies& times = result.latencies;
  Json::Members members{{"device", result.device},
                        {"load_ms", result.load_ms},
                        {"first_inference_ms", result.first_inference_ms},
                        {"iterations", times.count()},
                        {"duration_ms", result.duration_ms},
                        {"latency_ms", Json::object({{"min", times.least()},
                                                     {"median", times.percentile(50)},
                                                     {"mean", times.mean()},
                                                     {"p99", times.percentile(99)},
                                                     {"p999", times.percentile(99.9)},
                                                     {"max", times.most()}})},
                        {"throughput", result.throughput},
                        {"peak_memory_bytes", result.peak_memory_bytes}};
  if (result.counters) members.emplace_back("counters", counters_json(*result.counters));
  Json::object(members).print();
}

void print_counters(const std::vector<Counter>& counters) {
  double total_us = 0;
  for (const Counter& counter : counters) total_us += counter.time_us;
  std::vector<std::vector<std::string>> rows{{" time (us)", " share", "status", "op", "kernel", "type", "name"}};
  for (const Counter& counter : counters) {
    const bool timed = counter.status == Counter::Status::executed && total_us > 0;
    rows.push_back({timed ? format("{:10.2f}", counter.time_us) : "",
                    timed ? format("{:5.1f}%", 100 * counter.time_us / total_us) : "", to_string(counter.status),
                    counter.op, counter.kernel, counter.precision ? to_string(*counter.precision) : "", counter.name});
  }
  rows.push_back({format("{:10.2f}", total_us), "", "total"});
  print_table(rows);
  print("");
}

/// The lines from "Count" on are benchmark_app's, which scripts search for.
void print_text(const Measurement& result) {
  const Latencies& times = result.latencies;
  if (result.counters) print_counters(*result.counters);
  print("Device:     {}", result.device);
  print("Load:       {:.2f} ms, then {:.2f} ms for the first inference", result.load_ms, result.first_inference_ms);
  if (const auto bytes = result.peak_memory_bytes) {
    print("Memory:     {} at the peak", with_prefix(static_cast<double>(*bytes), "B"));
  }
  print("Count:      {} iterations", times.count());
  print("Duration:   {:.2f} ms", result.duration_ms);
  print("Latency:    {:.4f} ms", times.percentile(50));
  print("   Median:  {:.4f} ms", times.percentile(50));
  print("   Average: {:.4f} ms", times.mean());
  print("   Min:     {:.4f} ms", times.least());
  print("   Max:     {:.4f} ms", times.most());
  print("   99%:     {:.4f} ms", times.percentile(99));
  print("   99.9%:   {:.4f} ms", times.percentile(99.9));
  print("Throughput: {:.2f} FPS", result.throughput);
}

ExitStatus bench(const Arguments& arguments) {
  (arguments.has("--json") ? print_json : print_text)(measure(arguments));
  return kDone;
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .summary = "Measure latency, throughput and memory",
          .examples = {"brink bench model.onnx --threads 1", "brink bench model.onnx -t 2 --counters",
                       "brink bench -m model.xml -niter 100 -shape [1,3,320,320] --json"},
          .groups = {{"Options",
                      {{"--time -t", "SECONDS", "Run at least this long; 5 by default"},
                       {"--niter", "N", "Run at least this many inferences"},
                       {"--counters --pc", "", "Show what became of each node, and its time"},
                       kInputFileFlag,
                       kJsonFlag}},
                     device_flags(),
                     model_flags(),
                     stream_flags()},
          .run = bench,
          .refused = {
              {"-api -nireq -nstreams -hint -pin -inference_only", "bench times one request at a time, on --threads"},
              {"-data_shape", "give the sizes with --input_shape"},
              {"-ip -op -iop -infer_precision", "ask for another input type with --input \"NAME{u8}\""},
              {"-report_type -report_folder -exec_graph_path -json_stats -pcsort -pcseq -latency_percentile",
               "--counters --json gives every figure"},
              {"-load_config -dump_config -cache_dir", "brink has no configuration or cache files"}}};
}

}  // namespace brink::cli
