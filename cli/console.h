#pragma once

#include "base/text.h"

// Results go to stdout; notes, warnings and progress go to stderr.
namespace brink::cli {

void write_result(const std::string& line);
void write_remark(const std::string& line);
void write_warning(const std::string& line);
void silence_warnings();

template <class... Args>
void print(std::string_view pattern, const Args&... args) {
  write_result(format(pattern, args...));
}
template <class... Args>
void note(std::string_view pattern, const Args&... args) {
  write_remark("note: " + format(pattern, args...));
}
template <class... Args>
void warn(std::string_view pattern, const Args&... args) {
  write_warning("warning: " + format(pattern, args...));
}

/// Prints the rows in aligned columns, indented.
void print_table(const std::vector<std::vector<std::string>>& rows);
/// Three digits and an SI prefix, as in "4.25 MB".
std::string with_prefix(double amount, std::string_view unit);

/// Shows only on a terminal, and leaves no trace.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Cheap unless the bar has to grow.
  void show(double fraction);

 private:
  std::string label_;
  bool on_terminal_;
  int filled_ = -1;
};

}  // namespace brink::cli
