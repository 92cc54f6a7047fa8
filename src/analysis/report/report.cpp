#include "brink/report.h"

#include <cmath>

#include "analysis/report/escaping.h"
#include "base/errors.h"
#include "base/files/output_file.h"
#include "base/json/json.h"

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
Json json_list(const Items& items, const ToJson& to_json) {
  std::vector<Json> list;
  for (const auto& item : items) list.emplace_back(to_json(item));
  return list;
}

Json cell_json(const Report::Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return printable_text(*text);
  const auto* number = std::get_if<double>(&cell);
  if (number == nullptr) return {};
  if (std::isfinite(*number)) return *number;
  return Json::object({{"number", std::isnan(*number) ? "NaN" : *number > 0 ? "Infinity" : "-Infinity"}});
}

Json column_json(const Report::Column& column) {
  using enum Report::Column::Worse;
  const char* worse = column.worse == higher ? "higher" : column.worse == lower ? "lower" : "neither";
  return Json::object({{"title", printable_text(column.title)},
                       {"worse", worse},
                       {"logarithmic", column.logarithmic},
                       {"limit", column.limit ? cell_json(*column.limit) : Json()}});
}

Json row_json(const Report& report, const Report::Row& row) {
  if (row.cells.size() > report.columns.size()) {
    throw InvalidArgument("the report's row '{}' has {} cells for {} columns", row.name, row.cells.size(),
                          report.columns.size());
  }
  for (const size_t input : row.inputs) {
    if (input < report.rows.size()) continue;
    throw InvalidArgument("the report's row '{}' is fed by row {}, but there are {}", row.name, input,
                          report.rows.size());
  }
  return Json::object({{"name", printable_text(row.name)},
                       {"op", printable_text(row.op)},
                       {"cells", json_list(row.cells, cell_json)},
                       {"inputs", row.inputs},
                       {"alert", printable_text(row.alert)},
                       {"tableOnly", row.table_only}});
}

Json report_json(const Report& report) {
  const auto fact_json = [](const auto& fact) {
    return std::vector{printable_text(fact.first), printable_text(fact.second)};
  };
  return Json::object(
      {{"title", printable_text(report.title)},
       {"summary", printable_text(report.summary)},
       {"facts", json_list(report.facts, fact_json)},
       {"columns", json_list(report.columns, column_json)},
       {"rows", json_list(report.rows, [&](const Report::Row& row) { return row_json(report, row); })}});
}

}  // namespace

std::string Report::html() const {
  std::string page(kPage);
  const auto fill = [&](std::string_view blank, std::string_view text) {
    page.replace(page.find(blank), blank.size(), text);
  };
  fill("{{style}}", kPageStyle);
  fill("{{script}}", kPageScript);
  fill("{{report}}", report_json(*this).for_html());  // Last, since it may hold anything.
  return page;
}

void Report::save(const std::string& path) const {
  OutputFile file(path);
  file.write(html());
  file.commit();
}

}  // namespace brink
