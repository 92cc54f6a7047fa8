#include "brink/benchmark.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <deque>
#include <mutex>

#include "analysis/benchmark/roofline.h"
#include "analysis/benchmark/step_sample.h"
#include "api/compiled_model_access.h"
#include "api/request_access.h"
#include "base/latencies.h"

namespace brink {
namespace {

using Clock = std::chrono::steady_clock;
using InputSets = std::vector<std::vector<Tensor>>;

constexpr double kDefaultSeconds = 5;
constexpr int kMostRequests = 1024;
constexpr std::chrono::milliseconds kProgressInterval{50};

double milliseconds(Clock::duration duration) { return std::chrono::duration<double, std::milli>(duration).count(); }

BenchmarkOptions with_defaults(BenchmarkOptions options) {
  const auto require = [](bool holds, std::string_view name, std::string_view range, double value) {
    if (!holds) throw InvalidArgument("a benchmark's {} must be {}, not {}", name, range, value);
  };
  require(std::isfinite(options.seconds) && options.seconds >= 0, "seconds", "0 or more", options.seconds);
  require(options.iterations >= 0, "iterations", "0 or more", static_cast<double>(options.iterations));
  require(options.requests >= 1 && options.requests <= kMostRequests, "requests", "from 1 to 1024", options.requests);
  require(options.batch >= 1, "batch", "1 or more", static_cast<double>(options.batch));
  require(options.percentile > 0 && options.percentile <= 100, "percentile", "above 0, up to 100", options.percentile);
  if (options.seconds == 0 && options.iterations == 0) options.seconds = kDefaultSeconds;
  options.asynchronous = options.asynchronous || options.requests > 1;
  return options;
}

/// The positions of the sets whose shapes no earlier set has.
std::vector<size_t> distinct_shapes(const InputSets& sets) {
  std::map<std::vector<Ints>, size_t> seen;
  std::vector<size_t> positions;
  for (size_t position = 0; position < sets.size(); ++position) {
    std::vector<Ints> shapes;
    for (const Tensor& tensor : sets[position]) shapes.push_back(tensor.shape());
    if (seen.emplace(std::move(shapes), position).second) positions.push_back(position);
  }
  return positions;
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

size_t executed_count(const std::vector<Counter>& counters) {
  return std::count_if(counters.begin(), counters.end(),
                       [](const Counter& counter) { return counter.status == Counter::Status::executed; });
}

/// Every request runs the same inferences in the same order, so the steps of one that ran fewer are the first of
/// another's.
std::vector<Counter> mean_of(const std::vector<std::vector<Counter>>& by_request) {
  std::vector<Counter> mean = *std::max_element(by_request.begin(), by_request.end(), [](const auto& a, const auto& b) {
    return executed_count(a) < executed_count(b);
  });
  const size_t steps = executed_count(mean);
  for (double Counter::* figure : {&Counter::time_us, &Counter::runs, &Counter::flops, &Counter::bytes}) {
    std::vector<double> sums(steps);
    for (const std::vector<Counter>& counters : by_request) {
      for (size_t step = executed_count(counters); step-- > 0;) sums[step] += counters[step].*figure;
    }
    for (size_t step = 0; step < steps; ++step)
      mean[step].*figure = sums[step] / static_cast<double>(by_request.size());
  }
  return mean;
}

/// Keeps the requests busy until the run has reached its length.
class TimedRun {
 public:
  TimedRun(const CompiledModel& model, const InputSets& sets, const BenchmarkOptions& options)
      : sets_(&sets),
        options_(&options),
        shapes_(distinct_shapes(sets)),
        share_(options.iterations == 0 ? 1 : (options.iterations - 1) / options.requests + 1),
        has_counters_(CompiledModelAccess::has_counters(model)),
        latencies_by_set_(shapes_.size() > 1 ? sets.size() : 0) {
    for (int index = 0; index < options.requests; ++index) lanes_.emplace_back(index, model.create_request());
  }
  TimedRun(const TimedRun&) = delete;
  TimedRun& operator=(const TimedRun&) = delete;
  /// After a failure, the other requests end at once.
  ~TimedRun() {
    is_stopped_ = true;
    for (Lane& lane : lanes_) lane.request.cancel();
  }

  /// Runs each request on each set of shapes, which binds it and touches its memory. Returns the very first latency.
  double warm_up() {
    std::optional<double> first_ms;
    for (Lane& lane : lanes_) {
      for (const size_t set : shapes_) {
        feed(lane, set);
        RequestAccess::empty_growing_states(lane.request);
        const auto start = Clock::now();
        lane.request.infer();
        first_ms = first_ms.value_or(milliseconds(Clock::now() - start));
      }
      if (!has_counters_) continue;
      lane.sample.emplace(lane.request.last_step_times().size(), options_->requests);
      lane.request.reset_counters();
    }
    return *first_ms;
  }

  void run() {
    start_ = Clock::now();
    if (options_->asynchronous) return run_asynchronously();
    Lane& lane = lanes_.front();
    auto shown = start_;
    do {
      if (lane.started - shown > kProgressInterval) {
        shown = lane.started;
        show_progress();
      }
      prepare(lane);
      lane.request.infer();
    } while (record(lane));
  }

  void fill_in(Benchmark& result) const {
    result.iterations = latencies_.count();
    result.duration_ms = milliseconds(end_ - start_);
    result.latency_ms = summary_of(latencies_);
    for (const Latencies& times : latencies_by_set_) {
      if (times.count() > 0) result.latency_ms_by_inputs.push_back(summary_of(times));
    }
    result.throughput =
        static_cast<double>(options_->batch) * static_cast<double>(result.iterations) * 1000 / result.duration_ms;
    result.peak_memory_bytes = peak_memory_bytes();
    if (!has_counters_) return;
    for (const Lane& lane : lanes_) {
      result.counters_by_request.push_back(counters_of(lane, result.latency_ms.median));
      result.timeline.insert(result.timeline.end(), lane.sample->first().begin(), lane.sample->first().end());
    }
    result.counters = mean_of(result.counters_by_request);
  }

 private:
  struct Lane {
    Lane(int number, Request new_request) : index(number), request(std::move(new_request)) {}

    int index;
    int64_t count = 0;
    Clock::time_point started;
    std::optional<StepSample> sample;
    /// Last, so that its callback ends before the others go.
    Request request;
  };

  size_t set_of(const Lane& lane) const { return static_cast<size_t>(lane.count) % sets_->size(); }

  void feed(Lane& lane, size_t set) const {
    for (size_t input = 0; input < (*sets_)[set].size(); ++input) lane.request.set_input(input, (*sets_)[set][input]);
  }

  void prepare(Lane& lane) const {
    if (sets_->size() > 1) feed(lane, set_of(lane));
    RequestAccess::empty_growing_states(lane.request);
    lane.started = Clock::now();
  }

  /// Returns whether the lane is to go on.
  bool record(Lane& lane) {
    const auto now = Clock::now();
    const double latency_ms = milliseconds(now - lane.started);
    {
      const std::lock_guard lock(mutex_);
      latencies_.add(latency_ms);
      if (!latencies_by_set_.empty()) latencies_by_set_[set_of(lane)].add(latency_ms);
      end_ = std::max(end_, now);
    }
    if (lane.sample) {
      lane.sample->add(lane.request, {lane.index, 1000 * milliseconds(lane.started - start_), 1000 * latency_ms});
    }
    return (++lane.count < share_ || milliseconds(now - start_) < 1000 * options_->seconds) && !is_stopped_;
  }

  void launch(Lane& lane) {
    prepare(lane);
    lane.request.start([this, &lane](const std::exception_ptr& error) {
      if (error) is_stopped_ = true;
      if (!error && record(lane)) launch(lane);
    });
  }

  void run_asynchronously() {
    for (Lane& lane : lanes_) launch(lane);
    for (Lane& lane : lanes_) {
      while (!lane.request.wait_for(kProgressInterval)) show_progress();
    }
  }

  void show_progress() {
    if (!options_->progress) return;
    std::unique_lock lock(mutex_);
    double done = static_cast<double>(latencies_.count()) / static_cast<double>(share_) / options_->requests;
    lock.unlock();
    if (options_->seconds > 0) done = std::min(done, milliseconds(Clock::now() - start_) / (1000 * options_->seconds));
    options_->progress(std::min(done, 1.0));
  }

  Benchmark::Latency summary_of(const Latencies& times) const {
    return {.min = times.least(),
            .median = times.percentile(50),
            .mean = times.mean(),
            .p99 = times.percentile(99),
            .p999 = times.percentile(99.9),
            .max = times.most(),
            .chosen = times.percentile(options_->percentile)};
  }

  std::vector<Counter> counters_of(const Lane& lane, double median_ms) const {
    std::vector<Counter> counters = lane.request.counters();
    const auto is_regular = [](const Counter& counter) { return counter.runs == std::floor(counter.runs); };
    if (shapes_.size() > 1 || !std::all_of(counters.begin(), counters.end(), is_regular)) return counters;
    const std::vector<double> times = lane.sample->typical_times(1000 * median_ms);
    for (size_t step = 0; step < times.size(); ++step) counters[step].time_us = times[step];
    return counters;
  }

  const InputSets* sets_;
  const BenchmarkOptions* options_;
  std::vector<size_t> shapes_;
  /// The fewest inferences for each request.
  int64_t share_;
  bool has_counters_;
  Clock::time_point start_;
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;
  Clock::time_point end_;
  Latencies latencies_;
  std::vector<Latencies> latencies_by_set_;
  /// Last, since their callbacks use all the rest.
  std::deque<Lane> lanes_;
};

void require_whole_sets(const InputSets& sets, const Benchmark& result) {
  if (sets.empty()) throw InvalidArgument("{}: a benchmark needs at least one set of inputs", result.model);
  for (const std::vector<Tensor>& set : sets) {
    if (set.size() == result.inputs.size() &&
        std::all_of(set.begin(), set.end(), [](const Tensor& t) { return !!t; })) {
      continue;
    }
    throw InvalidArgument("{}: each set of inputs needs a tensor for each of the model's {}", result.model,
                          result.inputs.size());
  }
}

}  // namespace

Benchmark benchmark(const CompiledModel& model, const InputSets& inputs, const BenchmarkOptions& options) {
  Benchmark result{.model = CompiledModelAccess::path(model),
                   .device = model.device(),
                   .notices = model.notices(),
                   .inputs = model.inputs(),
                   .outputs = model.outputs(),
                   .options = with_defaults(options)};
  require_whole_sets(inputs, result);
  {
    TimedRun run(model, inputs, result.options);
    result.first_inference_ms = run.warm_up();
    run.run();
    run.fill_in(result);
  }
  result.options.progress = {};
  // Afterwards, since it takes memory that is not the model's.
  result.peaks = measure_peaks(CompiledModelAccess::targets(model), result.counters);
  return result;
}

}  // namespace brink
