// The report files of OpenVINO's benchmark_app.
#include <algorithm>
#include <deque>
#include <filesystem>

#include "analysis/benchmark/wording.h"
#include "analysis/report/escaping.h"
#include "base/errors.h"
#include "base/files/folder.h"
#include "base/files/output_file.h"
#include "base/json/json.h"

namespace brink {
namespace {

struct Statistic {
  std::string key;
  std::string value;
  bool is_number = true;
};

struct Section {
  std::string_view csv_title;
  std::string_view json_key;
  std::vector<Statistic> statistics = {};
};

/// A counter in benchmark_app's words.
struct LayerRow {
  std::string name;
  std::string status;
  std::string layer_type;
  std::string exec_type;
  double real_ms = 0;
  double cpu_ms = 0;
};

/// Scripts split these files at each ';' and know no quotes, so what would break a row is written as in a URL. So is a
/// first character that would make a spreadsheet take the text for a formula.
std::string csv_field(std::string_view bytes) {
  std::string field;
  for (const char byte : printable_text(bytes)) {
    const std::string_view unsafe = field.empty() ? ";\"\n\t=+-@" : ";\"\n\t";
    field += unsafe.find(byte) == std::string_view::npos ? std::string(1, byte) : format("%{:02X}", int{byte});
  }
  return field + ';';
}

Section setup_section(const Benchmark& result) {
  const BenchmarkOptions& options = result.options;
  const std::string precision = result.inputs.empty() ? "UNSPECIFIED" : openvino_precision(result.inputs.front().type);
  return {"Configuration setup",
          "configuration_setup",
          {{"topology", topology_of(result), false},
           {"target device", result.device, false},
           {"API", options.asynchronous ? "async" : "sync", false},
           {"precision", precision, false},
           {"batch size", std::to_string(options.batch)},
           {"number of iterations", std::to_string(options.iterations)},
           {"number of parallel infer requests", std::to_string(options.requests)},
           {"duration (ms)", format("{:.0f}", 1000 * options.seconds)}}};
}

std::vector<Statistic> results_of(const Benchmark& result) {
  std::vector<Statistic> results;
  const auto add = [&](std::string key, std::optional<double> value) {
    if (value) results.push_back({std::move(key), format("{:.6f}", *value)});
  };
  add("read network time (ms)", result.read_ms);
  add("load network time (ms)", result.compile_ms);
  add("first inference time (ms)", result.first_inference_ms);
  add("total execution time (ms)", result.duration_ms);
  results.push_back({"total number of iterations", std::to_string(result.iterations)});
  add("latency (ms)", result.latency_ms.median);
  if (const double percentile = result.options.percentile; percentile != 50) {
    add(format("latency ({} percentile) (ms)", percentile), result.latency_ms.chosen);
  }
  add("avg latency (ms)", result.latency_ms.mean);
  add("min latency (ms)", result.latency_ms.min);
  add("max latency (ms)", result.latency_ms.max);
  add("throughput", result.throughput);
  return results;
}

std::vector<Section> sections_of(const Benchmark& result, const StatisticsOptions& wanted) {
  std::vector<Section> sections{{"Command line parameters", "cmd_options"}};
  for (const auto& [flag, value] : wanted.command_line) sections.back().statistics.push_back({flag, value, false});
  if (wanted.error.empty()) sections.push_back(setup_section(result));
  sections.push_back(
      {"Execution results", "execution_results",
       wanted.error.empty() ? results_of(result) : std::vector<Statistic>{{"error", wanted.error, false}}});
  return sections;
}

std::string sections_csv(const std::vector<Section>& sections) {
  std::string csv;
  for (const Section& section : sections) {
    csv += csv_field(section.csv_title) + '\n';
    for (const Statistic& one : section.statistics) csv += csv_field(one.key) + csv_field(one.value) + '\n';
    csv += '\n';
  }
  return csv;
}

/// The same digits as in the CSV file.
Json number_json(std::string_view digits) {
  const auto whole = parse_integer(digits);
  return whole ? Json(*whole) : Json(parse_real(digits));
}

std::string sections_json(const std::vector<Section>& sections) {
  Json::Members objects;
  for (const Section& section : sections) {
    Json::Members members;
    for (const Statistic& one : section.statistics) {
      members.emplace_back(one.key, one.is_number ? number_json(one.value) : Json(one.value));
    }
    objects.emplace_back(section.json_key, Json::object(members));
  }
  return Json::object(objects).text() + '\n';
}

LayerRow layer_row(const Counter& counter, bool names_device) {
  LayerRow row{counter.name, "OPTIMIZED_OUT", counter.op, "undef"};
  if (is_executed(counter)) {
    row.status = "EXECUTED";
    row.exec_type = format("{}{}_{}", names_device ? counter.device + ":" : "", counter.kernel, *counter.precision);
    row.real_ms = counter.time_us / 1000;
    // The host's share of an OpenCL kernel is in the row that dispatches it.
    const bool is_gpu = counter.device == "GPU" || counter.device.starts_with("GPU.");
    row.cpu_ms = is_gpu && counter.kernel != "host" ? 0 : row.real_ms;
  } else if (counter.status == Counter::Status::fused && counter.runs == 0) {
    row.status = "NOT_RUN";
  } else if (counter.status == Counter::Status::fused) {
    row.exec_type = "fused into " + counter.fused_into;
  }
  return row;
}

struct LayerTable {
  std::vector<LayerRow> rows;
  double real_ms = 0;
  double cpu_ms = 0;
};

LayerTable layer_table(const Benchmark& result, const std::vector<Counter>& counters) {
  LayerTable table;
  for (const Counter& counter : counters) {
    const LayerRow& row = table.rows.emplace_back(layer_row(counter, result.device.starts_with("HETERO")));
    table.real_ms += row.real_ms;
    table.cpu_ms += row.cpu_ms;
  }
  return table;
}

std::string layers_csv(const LayerTable& table) {
  std::string csv = "layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);\n";
  for (const LayerRow& row : table.rows) {
    csv += format("{}{}{}{}{:.6f};{:.6f};\n", csv_field(row.name), csv_field(row.status), csv_field(row.layer_type),
                  csv_field(row.exec_type), row.real_ms, row.cpu_ms);
  }
  return csv + format("Total;;;;{:.6f};{:.6f};\n\n", table.real_ms, table.cpu_ms);
}

Json layers_json(const LayerTable& table) {
  const auto time = [](double milliseconds) { return number_json(format("{:.6f}", milliseconds)); };
  std::vector<Json> nodes;
  for (const LayerRow& row : table.rows) {
    nodes.push_back(Json::object({{"name", row.name},
                                  {"status", row.status},
                                  {"node_type", row.layer_type},
                                  {"exec_type", row.exec_type},
                                  {"real_time", time(row.real_ms)},
                                  {"cpu_time", time(row.cpu_ms)}}));
  }
  return Json::object(
      {{"nodes", nodes}, {"total_real_time", time(table.real_ms)}, {"total_cpu_time", time(table.cpu_ms)}});
}

std::string counters_file(const Benchmark& result, const StatisticsOptions& wanted) {
  require_counters(result, "a report of counters");
  if (wanted.counters == StatisticsOptions::Counters::average) {
    const LayerTable mean = layer_table(result, result.counters);
    if (!wanted.json) return layers_csv(mean);
    return Json::object({{"report_type", "average"}, {"avg_performance", layers_json(mean)}}).text() + '\n';
  }
  std::string csv;
  std::vector<Json> objects;
  for (const auto& counters : result.counters_by_request) {
    const LayerTable table = layer_table(result, counters);
    if (wanted.json) {
      objects.push_back(layers_json(table));
    } else {
      csv += layers_csv(table);
    }
  }
  if (!wanted.json) return csv;
  return Json::object({{"report_type", "detailed"}, {"detailed_performance", objects}}).text() + '\n';
}

}  // namespace

std::vector<std::string> Benchmark::save_statistics(const std::string& folder, const StatisticsOptions& wanted) const {
  const std::vector<Section> sections = sections_of(*this, wanted);
  std::vector<std::pair<std::string, std::string>> contents{
      {"benchmark_report", wanted.json ? sections_json(sections) : sections_csv(sections)}};
  if (wanted.counters != StatisticsOptions::Counters::none && wanted.error.empty()) {
    const bool is_average = wanted.counters == StatisticsOptions::Counters::average;
    contents.emplace_back(format("benchmark_{}_counters_report", is_average ? "average" : "detailed"),
                          counters_file(*this, wanted));
  }

  make_folder(folder);
  std::vector<std::string> paths;
  std::deque<OutputFile> files;
  for (const auto& [stem, content] : contents) {
    paths.push_back(std::filesystem::path(folder) / (stem + (wanted.json ? ".json" : ".csv")));
    files.emplace_back(paths.back()).write(content);
    files.back().finish();
  }
  for (OutputFile& file : files) file.commit();
  return paths;
}

}  // namespace brink
