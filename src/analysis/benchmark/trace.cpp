// Chrome's Trace Event format.
#include "analysis/benchmark/wording.h"
#include "base/files/output_file.h"
#include "base/json/json.h"
#include "base/text.h"

namespace brink {
namespace {

/// All that an event says of a step, but when and where it ran.
Json::Members step_members(const Counter& counter) {
  const Json args = Json::object({{"op", counter.op},
                                  {"device", counter.device},
                                  {"kernel", counter.kernel},
                                  {"precision", to_string(counter.precision.value())},
                                  {"origins", counter.origins}});
  return {{"name", counter.name}, {"cat", counter.op}, {"args", args}};
}

/// Names the process or a thread.
Json naming_event(const char* what, int thread, const std::string& name) {
  return Json::object(
      {{"name", what}, {"ph", "M"}, {"pid", 1}, {"tid", thread}, {"args", Json::object({{"name", name}})}});
}

Json span_event(int thread, std::int64_t start_ns, std::int64_t duration_ns, const Json::Members& about) {
  Json::Members members{{"pid", 1},
                        {"ph", "X"},
                        {"tid", thread},
                        {"ts", static_cast<double>(start_ns) / 1000},
                        {"dur", static_cast<double>(duration_ns) / 1000}};
  members.insert(members.end(), about.begin(), about.end());
  return Json::object(members);
}

}  // namespace

void Benchmark::save_trace(const std::string& path) const {
  require_counters(*this, "a trace");
  std::vector<Json::Members> steps;
  for (const Counter& counter : counters) {
    if (is_executed(counter)) steps.push_back(step_members(counter));
  }

  // Event by event, since a whole document would take many times the file's size in memory.
  OutputFile file(path);
  file.write(R"({"displayTimeUnit":"ms","traceEvents":[)");
  file.write(naming_event("process_name", 0, format("{} on {}", topology_of(*this), device)).compact());
  const auto add_event = [&](const Json& event) { file.write(",\n" + event.compact()); };
  for (int request = 0; request < options.requests; ++request) {
    add_event(naming_event("thread_name", request, format("request {}", request)));
  }
  const Json::Members whole{{"name", "inference"}, {"cat", "inference"}};
  for (const Inference& inference : timeline) {
    // In whole nanoseconds, so that rounding makes no two steps overlap.
    const auto nanoseconds = [](double microseconds) { return static_cast<std::int64_t>(microseconds * 1000); };
    std::int64_t now = nanoseconds(inference.start_us);
    add_event(span_event(inference.request, now, nanoseconds(inference.duration_us), whole));
    for (size_t step = 0; step < inference.step_us.size(); ++step) {
      const std::int64_t duration = nanoseconds(inference.step_us[step]);
      if (duration > 0) add_event(span_event(inference.request, now, duration, steps.at(step)));
      now += duration;
    }
  }
  file.write("]}\n");
  file.commit();
}

}  // namespace brink
