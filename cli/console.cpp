#include "console.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace brink::cli {
namespace {

constexpr int kBarWidth = 40;
bool warnings_are_silenced = false;

/// Names come from files, and must not be able to steer the terminal.
void write_line(std::string line, std::FILE* stream) {
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; };
  std::replace_if(line.begin(), line.end(), is_control, '?');
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stream);
}

}  // namespace

void write_result(const std::string& line) { write_line(line, stdout); }
void write_remark(const std::string& line) { write_line(line, stderr); }
void silence_warnings() { warnings_are_silenced = true; }

void write_warning(const std::string& line) {
  if (!warnings_are_silenced) write_remark(line);
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += "  " + row[i] + std::string(widths[i] - row[i].size(), ' ');
    write_result(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string with_prefix(double amount, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  size_t power = 0;
  for (; amount >= 999.5 && power + 1 < kPrefixes.size(); ++power) amount /= 1000;
  return format("{:.3g} {}{}", amount, kPrefixes[power], unit);
}

ProgressBar::ProgressBar(std::string label) : label_(std::move(label)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (filled_ >= 0) std::fprintf(stderr, "\r%*s\r", kBarWidth + 3 + static_cast<int>(label_.size()), "");
}

void ProgressBar::show(double fraction) {
  const int filled = static_cast<int>(std::clamp(fraction, 0.0, 1.0) * kBarWidth);
  if (!on_terminal_ || filled == filled_) return;
  filled_ = filled;
  std::fprintf(stderr, "\r[%-*s] %s", kBarWidth, std::string(static_cast<size_t>(filled), '#').c_str(), label_.c_str());
}

}  // namespace brink::cli
