#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace brink {

/// Figures about the layers of a model, to be shown as one page: a coloured graph, a plot and a sortable table.
/// Every string is shown as plain text.
struct Report {
  struct Column {
    /// The page can colour and plot a column that has a bad end. It opens with the first such.
    enum class Worse : std::uint8_t { neither, higher, lower };

    std::string title;
    Worse worse = Worse::neither;
    /// For figures that span orders of magnitude, as errors do.
    bool logarithmic = false;
    /// A tolerance or target, drawn across the plot.
    std::optional<double> limit = {};
  };

  /// Nothing, a number (NaN and infinity too) or text.
  using Cell = std::variant<std::monostate, double, std::string>;

  struct Row {
    std::string name;
    std::string op;
    /// One for each column; those missing at the end are empty.
    std::vector<Cell> cells = {};
    /// The rows that feed this one, by position. These are the edges of the graph.
    std::vector<std::size_t> inputs = {};
    /// If not empty, the row is marked as a finding, with these words. The page opens at the first such row.
    std::string alert = {};
    /// Keeps it out of the graph and the plot, as for a node that was folded away.
    bool table_only = false;
  };

  std::string title;
  /// The verdict, in a sentence or two.
  std::string summary = {};
  /// Headline figures and settings, as label and value.
  std::vector<std::pair<std::string, std::string>> facts = {};
  std::vector<Column> columns = {};
  /// In the order in which they run.
  std::vector<Row> rows = {};

  /// A whole page that needs no network and no other file.
  std::string html() const;
  /// Writes html(). If that fails, an earlier file stays whole.
  void save(const std::string& path) const;
};

}  // namespace brink
