#include <algorithm>
#include <ostream>

#include "compat/engine/config.h"
#include "compat/engine/errors.h"
#include "compat/engine/values.h"

namespace brink::compat {
namespace {

std::string axis_name(std::string_view word) {
  const std::string name = upper_case(trim(word));
  if (name == "BATCH") return "N";
  return name == "CHANNELS" || name == "DEPTH" || name == "HEIGHT" || name == "WIDTH" ? name.substr(0, 1) : name;
}

/// One for each axis, with "?" for those that have none.
std::vector<std::string> axis_names(const ov::Layout& layout, size_t rank) {
  std::vector<std::string> names = layout.empty() ? std::vector<std::string>{"..."} : axes_of(layout);
  if (const auto gap = std::ranges::find(names, "..."); gap != names.end() && names.size() <= rank + 1) {
    const auto place = names.erase(gap);
    names.insert(place, rank - names.size(), "?");
  }
  if (names.size() == rank) return names;
  throw InvalidArgument("the layout {} does not fit a tensor of {} axes", layout.to_string(), rank);
}

}  // namespace

size_t axis_in(const ov::Layout& layout, const std::string& name, size_t rank) {
  const std::vector<std::string> names = axis_names(layout, rank);
  if (layout.has_name(name)) return std::ranges::find(names, name) - names.begin();
  throw InvalidArgument("the layout {} has no axis {}\n  hint: name the axes with set_layout()", layout.to_string(),
                        name);
}

Ints permutation(const ov::Layout& source, const ov::Layout& target, size_t rank) {
  const std::vector<std::string> had = axis_names(source, rank);
  const std::vector<std::string> wanted = axis_names(target, rank);
  const auto is_shared = [&](const std::string& name) { return source.has_name(name) && target.has_name(name); };
  const auto has_others = [&](const std::vector<std::string>& names) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name != "?" && !is_shared(name); });
  };
  if (has_others(had) && has_others(wanted)) {
    throw InvalidArgument("the layout {} cannot become {}: they name different axes", source.to_string(),
                          target.to_string());
  }
  Ints order;
  auto other = had.begin();
  for (const std::string& name : wanted) {
    if (is_shared(name)) {
      order.push_back(std::ranges::find(had, name) - had.begin());
    } else {
      other = std::find_if_not(other, had.end(), is_shared);
      order.push_back(other++ - had.begin());
    }
  }
  return order;
}

}  // namespace brink::compat

namespace ov {

Layout::Layout(const std::string& text) {
  std::string_view rest = brink::trim(text);
  if (rest.starts_with('[') && rest.ends_with(']')) {
    if (rest.size() > 2) axes_ = brink::split(rest.substr(1, rest.size() - 2), ',');
  } else {
    while (!rest.empty())
      rest.remove_prefix(axes_.emplace_back(rest.substr(0, rest.starts_with("...") ? 3 : 1)).size());
  }
  for (std::string& name : axes_) name = brink::compat::axis_name(name);
  for (const std::string& name : axes_) {
    if (name == "?" || (!name.empty() && std::ranges::count(axes_, name) == 1)) continue;
    throw Exception(brink::format("'{}' is no layout: expected each axis once, as in NCHW or [N,C,H,W]", text));
  }
  if (axes_.size() == 1 && axes_[0] == "...") axes_.clear();
}

bool Layout::has_name(const std::string& name) const {
  return name != "?" && std::ranges::count(axes_, brink::compat::axis_name(name)) > 0;
}

std::int64_t Layout::get_index_by_name(const std::string& name) const {
  if (!has_name(name)) {
    throw Exception(
        brink::format("the layout {} has no axis {}\n  hint: name the axes with set_layout()", to_string(), name));
  }
  const auto found = std::ranges::find(axes_, brink::compat::axis_name(name));
  return found - (std::ranges::find(axes_, "...") < found ? axes_.end() : axes_.begin());
}

std::string Layout::to_string() const { return empty() ? "[...]" : brink::format("{}", axes_); }

std::ostream& operator<<(std::ostream& out, const Layout& layout) { return out << layout.to_string(); }

}  // namespace ov
