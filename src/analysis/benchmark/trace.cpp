// Chrome's Trace Event format.
#include "analysis/benchmark/wording.h"
#include "analysis/report/escaping.h"
#include "base/files/output_file.h"
#include "base/text.h"

namespace brink {
namespace {

/// All that an event says of a step, but when and where it ran.
std::string step_members(const Counter& counter) {
  std::vector<std::string> origins;
  for (const std::string& origin : counter.origins) origins.push_back(json_string(origin));
  return format(R"("name":{},"cat":{},"args":{{"op":{},"device":{},"kernel":{},"precision":"{}","origins":[{}]}})",
                json_string(counter.name), json_string(counter.op), json_string(counter.op),
                json_string(counter.device), json_string(counter.kernel), counter.precision.value(),
                join(origins, ","));
}

}  // namespace

void Benchmark::save_trace(const std::string& path) const {
  require_counters(*this, "a trace");
  std::vector<std::string> steps;
  for (const Counter& counter : counters) {
    if (is_executed(counter)) steps.push_back(step_members(counter));
  }

  OutputFile file(path);
  file.write(format(R"({{"displayTimeUnit":"ms","traceEvents":[{{"name":"process_name","ph":"M","pid":1,"tid":0,)"
                    R"("args":{{"name":{}}}}})",
                    json_string(format("{} on {}", topology_of(*this), device))));
  const auto add_event = [&](std::string_view members) { file.write(format(",\n{{\"pid\":1,{}}}", members)); };
  for (int request = 0; request < options.requests; ++request) {
    add_event(format(R"("name":"thread_name","ph":"M","tid":{0},"args":{{"name":"request {0}"}})", request));
  }
  for (const Inference& inference : timeline) {
    // In whole nanoseconds, so that rounding makes no two steps overlap.
    const auto nanoseconds = [](double microseconds) { return static_cast<std::int64_t>(microseconds * 1000); };
    const auto add_span = [&](std::string_view members, std::int64_t start, std::int64_t duration) {
      add_event(format(R"("ph":"X","tid":{},"ts":{}.{:03},"dur":{}.{:03},{})", inference.request, start / 1000,
                       start % 1000, duration / 1000, duration % 1000, members));
    };
    std::int64_t now = nanoseconds(inference.start_us);
    add_span(R"("name":"inference","cat":"inference")", now, nanoseconds(inference.duration_us));
    for (size_t step = 0; step < inference.step_us.size(); ++step) {
      const std::int64_t duration = nanoseconds(inference.step_us[step]);
      if (duration > 0) add_span(steps.at(step), now, duration);
      now += duration;
    }
  }
  file.write("]}\n");
  file.commit();
}

}  // namespace brink
