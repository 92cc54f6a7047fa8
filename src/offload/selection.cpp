#include "offload/selection.h"

#include <regex>

#include "base/errors.h"
#include "base/wildcard.h"

namespace brink::offload {

struct Selection::Pattern {
  enum class Kind : std::uint8_t { loose, exact_type, type_expression, name_expression };

  explicit Pattern(const std::string& given) : entry(given), text(given) {
    for (const auto& [prefix, meant] : {std::pair("op:", Kind::type_expression), {"name:", Kind::name_expression}}) {
      if (!entry.starts_with(prefix)) continue;
      kind = meant;
      text = entry.substr(entry.find(':') + 1);
    }
    if (text.empty()) throw InvalidArgument("the list of nodes to offload has an empty entry");
    try {
      expression.emplace(text);
    } catch (const std::regex_error& error) {
      // A loose entry may still be wildcards, or a name as it stands.
      if (kind != Kind::loose) throw InvalidArgument("'{}' is not a regular expression: {}", text, error.what());
    }
  }

  bool starts(const std::string& word) const {
    constexpr size_t kLongestMatch = 2048;  // The matcher recurses for each character.
    const auto end = word.begin() + static_cast<std::ptrdiff_t>(std::min(word.size(), kLongestMatch));
    return expression && std::regex_search(word.begin(), end, *expression, std::regex_constants::match_continuous);
  }

  bool matches(const Origin& node) const {
    if (kind == Kind::exact_type) return node.op == text;
    if (kind != Kind::loose) return starts(kind == Kind::type_expression ? node.op : node.name);
    return matches_wildcard(text, node.name) || starts(node.name);
  }

  std::string entry;
  std::string text;
  Kind kind = Kind::loose;
  std::optional<std::regex> expression;
  bool is_used = false;
};

Selection::Selection(const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    if (lower_case(entry) == "auto") {
      has_auto_ = true;
    } else {
      patterns_.emplace_back(entry);
    }
  }
}

Selection::~Selection() = default;

void Selection::meet(const Origins& nodes) {
  has_met_graph_ = true;
  for (Pattern& pattern : patterns_) {
    for (const Origin& node : nodes) {
      if (pattern.kind == Pattern::Kind::loose && node.op == pattern.text) pattern.kind = Pattern::Kind::exact_type;
      if (&pattern == patterns_.data()) words_met_.insert({node.op, node.name});
    }
  }
}

bool Selection::chooses(const Origin& node) {
  bool is_chosen = false;
  for (Pattern& pattern : patterns_) {
    if (pattern.matches(node)) is_chosen = pattern.is_used = true;
  }
  return is_chosen;
}

void Selection::require_all_used() const {
  for (const Pattern& pattern : patterns_) {
    if (pattern.is_used) continue;
    if (!has_met_graph_) {
      throw InvalidArgument(
          "'{}' cannot be offloaded: IR has no framework\n  hint: offload from the model that it was made from",
          pattern.text);
    }
    const std::vector<std::string> words(words_met_.begin(), words_met_.end());
    const std::vector<std::string> near = nearest_names(pattern.text, words);
    if (words_met_.contains(pattern.text) && pattern.kind != Pattern::Kind::name_expression) {
      throw InvalidArgument("'{}' cannot be offloaded: constants, state and the wiring of control flow stay with brink",
                            pattern.text);
    }
    throw InvalidArgument(
        "'{}' matches no node that can be offloaded, by its {}\n  hint: {}{} lists the operators", pattern.text,
        pattern.kind == Pattern::Kind::loose             ? "type or the start of its name"
        : pattern.kind == Pattern::Kind::name_expression ? "name"
                                                         : "type",
        near.empty() ? "" : format("the nearest are {}; ", quoted_list(near)), Remedy::list_operators);
  }
}

}  // namespace brink::offload
