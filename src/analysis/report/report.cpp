#include "brink/report.h"

#include <cmath>

#include "analysis/report/escaping.h"
#include "base/errors.h"
#include "base/files/output_file.h"

namespace brink {
namespace {

constexpr std::string_view kPage =
#include "embedded/analysis/report/page.html.inc"
    ;
constexpr std::string_view kPageStyle =
#include "embedded/analysis/report/page.css.inc"
    ;
constexpr std::string_view kPageScript =
#include "embedded/analysis/report/page.js.inc"
    ;

template <class Items, class ToJson>
std::string json_list(const Items& items, const ToJson& to_json) {
  std::string json;
  for (const auto& item : items) json += (json.empty() ? "" : ",") + to_json(item);
  return "[" + json + "]";
}

std::string cell_json(const Report::Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return json_string(*text);
  const auto* number = std::get_if<double>(&cell);
  if (number == nullptr) return "null";
  if (std::isfinite(*number)) return format("{:.9g}", *number);
  return format(R"({{"number":"{}"}})", std::isnan(*number) ? "NaN" : *number > 0 ? "Infinity" : "-Infinity");
}

std::string column_json(const Report::Column& column) {
  using enum Report::Column::Worse;
  const char* worse = column.worse == higher ? "higher" : column.worse == lower ? "lower" : "neither";
  return format(R"({{"title":{},"worse":"{}","logarithmic":{},"limit":{}}})", json_string(column.title), worse,
                column.logarithmic, column.limit ? cell_json(*column.limit) : "null");
}

std::string row_json(const Report& report, const Report::Row& row) {
  if (row.cells.size() > report.columns.size()) {
    throw InvalidArgument("the report's row '{}' has {} cells for {} columns", row.name, row.cells.size(),
                          report.columns.size());
  }
  for (const size_t input : row.inputs) {
    if (input < report.rows.size()) continue;
    throw InvalidArgument("the report's row '{}' is fed by row {}, but there are {}", row.name, input,
                          report.rows.size());
  }
  return format(
      "\n"
      R"({{"name":{},"op":{},"cells":{},"inputs":{},"alert":{},"tableOnly":{}}})",
      json_string(row.name), json_string(row.op), json_list(row.cells, cell_json), row.inputs, json_string(row.alert),
      row.table_only);
}

std::string report_json(const Report& report) {
  const auto fact_json = [](const auto& fact) {
    return format("[{},{}]", json_string(fact.first), json_string(fact.second));
  };
  return format(R"({{"title":{},"summary":{},"facts":{},"columns":{},"rows":{}}})", json_string(report.title),
                json_string(report.summary), json_list(report.facts, fact_json), json_list(report.columns, column_json),
                json_list(report.rows, [&](const Report::Row& row) { return row_json(report, row); }));
}

}  // namespace

std::string Report::html() const {
  std::string page(kPage);
  const auto fill = [&](std::string_view blank, std::string_view text) {
    page.replace(page.find(blank), blank.size(), text);
  };
  fill("{{style}}", kPageStyle);
  fill("{{script}}", kPageScript);
  fill("{{report}}", report_json(*this));  // Last, since it may hold anything.
  return page;
}

void Report::save(const std::string& path) const {
  OutputFile file(path);
  file.write(html());
  file.commit();
}

}  // namespace brink
