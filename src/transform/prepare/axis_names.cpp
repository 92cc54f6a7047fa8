#include "transform/prepare/axis_names.h"

#include <algorithm>
#include <cctype>

#include "base/errors.h"

namespace brink {
namespace {

constexpr std::string_view kUnnamed = "?";
constexpr std::string_view kSeveral = "...";

std::vector<std::string> words_of(std::string_view layout) {
  const bool bracketed = layout.starts_with('[') && layout.ends_with(']');
  if (bracketed) layout = layout.substr(1, layout.size() - 2);
  std::vector<std::string> words;
  if (bracketed && layout.find(',') != std::string_view::npos) {
    for (const std::string& part : split(layout, ',')) {
      std::string word(trim(part));
      if (word == "batch") word = "n";
      if (word == "channels" || word == "height" || word == "width" || word == "depth") word.resize(1);
      words.push_back(word);
    }
    return words;
  }
  for (; !layout.empty(); layout.remove_prefix(words.back().size())) {
    words.emplace_back(layout.starts_with(kSeveral) ? kSeveral : layout.substr(0, 1));
  }
  return words;
}

}  // namespace

AxisNames::AxisNames(std::string_view layout, size_t rank)
    : layout_(trim(layout)), names_(words_of(lower_case(layout_))) {
  for (const std::string& name : names_) {
    if (name == kUnnamed) continue;
    const bool is_word = !name.empty() && std::isalpha(static_cast<unsigned char>(name[0])) != 0;
    if ((!is_word && name != kSeveral) || std::count(names_.begin(), names_.end(), name) > 1) {
      throw InvalidArgument("'{}' is not a layout\n  hint: name each axis once, as in nchw, [n,h,w,c] or n...c",
                            layout);
    }
  }
  const auto several = std::find(names_.begin(), names_.end(), kSeveral);
  if (several != names_.end() && names_.size() - 1 <= rank) {
    const size_t count = rank - (names_.size() - 1);
    names_.insert(names_.erase(several), count, std::string(kUnnamed));
  }
  if (names_.size() != rank) throw InvalidArgument("layout '{}' does not fit a tensor with {} axes", layout, rank);
}

std::optional<size_t> AxisNames::find(std::string_view name) const {
  const auto found = std::find(names_.begin(), names_.end(), name);
  return found == names_.end() ? std::nullopt : std::optional<size_t>(found - names_.begin());
}

Ints AxisNames::permutation_to(const AxisNames& target) const {
  AxisNames unmatched = *this;
  Ints permutation;
  for (const std::string& name : target.names_) {
    const auto axis = unmatched.find(name);
    if (!axis) throw InvalidArgument("layouts '{}' and '{}' do not name the same axes", layout_, target.layout_);
    unmatched.names_[*axis].clear();
    permutation.push_back(static_cast<int64_t>(*axis));
  }
  return permutation;
}

}  // namespace brink
