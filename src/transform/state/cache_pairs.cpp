// Finds a decoder's caches among its inputs and outputs. Exporters name the two sides alike but for a word or two:
// past_key_values.0.key and present.0.key, past_0 and present_0, past_key_self_0 and present_key_self_0.
#include <algorithm>
#include <cctype>
#include <iterator>

#include "base/errors.h"
#include "base/text.h"
#include "transform/state/growth.h"
#include "transform/state/state.h"

namespace brink {
namespace {

using Words = std::vector<std::string>;

/// Runs of letters, and runs of digits.
Words words_of(const std::string& name) {
  Words words;
  int last_kind = 0;
  for (const char letter : lower_case(name)) {
    const auto code = static_cast<unsigned char>(letter);
    const int kind = std::isalpha(code) != 0 ? 1 : std::isdigit(code) != 0 ? 2 : 0;
    if (kind != 0 && kind != last_kind) words.emplace_back();
    if (kind != 0) words.back() += letter;
    last_kind = kind;
  }
  return words;
}

/// The words that tell one cache from another, and not those that tell its input from its output. Nothing if the name
/// is no cache's.
std::optional<Words> cache_words(const std::string& name) {
  Words words = words_of(name);
  const auto is_among = [](const Words& list) {
    return [list](const std::string& word) { return std::ranges::count(list, word) > 0; };
  };
  if (std::ranges::none_of(words, is_among({"past", "present", "cache", "cached"}))) return std::nullopt;
  std::erase_if(words, is_among({"past", "present", "in", "input", "out", "output", "new", "next"}));
  if (words.size() >= 2 && words[0] == "key" && (words[1] == "values" || words[1] == "value"))
    words.erase(words.begin(), words.begin() + 2);
  return words;
}

bool is_batch_axis(const Graph& graph, const Port& cache, size_t axis) {
  const std::string name = to_string(graph.shape(cache.value)[axis]);
  return (axis == 0 && graph.shape(cache.value).rank() > 1) || lower_case(name).find("batch") != std::string::npos ||
         std::ranges::any_of(graph.inputs(), [&](const Port& port) {
           const Shape& shape = graph.shape(port.value);
           return name != "?" && shape.is_ranked() && shape.rank() > 1 && to_string(shape[0]) == name;
         });
}

/// Nothing for a cache of one size.
std::optional<size_t> cache_axis(const Graph& graph, const Port& input, const Port& output) {
  if (const auto axis = appended_axis(graph, input.value, output.value)) return axis;
  const Shape& past = graph.shape(input.value);
  const Shape& present = graph.shape(output.value);
  const auto axis = last_open_axis(past);
  if (!axis || has_placeholder(graph, input.value, output.value)) return axis;
  if (is_batch_axis(graph, input, *axis)) return std::nullopt;
  if (!present.is_ranked() || present.rank() != past.rank() || present[*axis] != past[*axis]) return axis;
  throw InvalidArgument(
      "the cache '{}', {}, keeps its size along axis {}, which the model leaves open\n  hint: give it, as in {}",
      input.name, graph.fact(input.value).type, *axis, shape_remedy(input.name, past, *axis, 1024));
}

}  // namespace

std::vector<StatePair> find_cache_pairs(const Graph& graph) {
  std::multimap<Words, const Port*> outputs;
  for (const Port& output : graph.outputs()) {
    if (auto words = cache_words(output.name)) outputs.emplace(*std::move(words), &output);
  }
  std::vector<StatePair> pairs;
  for (const Port& input : graph.inputs()) {
    const auto words = cache_words(input.name);
    const auto [first, last] = words ? outputs.equal_range(*words) : std::pair(outputs.end(), outputs.end());
    if (first == last) continue;
    if (std::next(first) != last) {
      throw InvalidArgument("the cache '{}' could go with '{}' or with '{}'\n  hint: name the pairs, with {}",
                            input.name, first->second->name, std::next(first)->second->name, Remedy::state);
    }
    pairs.push_back({input.name, first->second->name, "", cache_axis(graph, input, *first->second)});
  }
  if (!pairs.empty()) return pairs;
  throw InvalidArgument(
      "no input and output are named as a cache is, such as past_key_values.0.key and present.0.key\n"
      "  hint: name the pairs, with {}; {} lists the inputs",
      Remedy::state, Remedy::list_ports);
}

}  // namespace brink
