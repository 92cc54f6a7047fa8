#include "options.h"

#include <algorithm>

#include "base/errors.h"
#include "base/wildcard.h"
#include "brink/devices.h"
#include "brink/placement.h"
#include "extract.h"

namespace brink::ort {
namespace {

constexpr const char* kDeniedNames = "deny_list:layer_name";
constexpr const char* kAllowedNames = "allow_list:layer_name";

int64_t whole_number(const std::string& key, const std::string& value, int64_t least, int64_t most) {
  const auto number = parse_integer(value);
  if (number && *number >= least && *number <= most) return *number;
  throw InvalidArgument("the provider option {} must be a number from {} to {}, not '{}'", key, least, most, value);
}

std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items;
  for (const std::string& item : split(list, ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

bool is_called(const NodeView& node, const std::string& pattern) {
  const auto matches = [&](const std::string& name) { return matches_wildcard(pattern, name); };
  return matches(node.name) || std::ranges::any_of(node.outputs, matches);
}

}  // namespace

Options::Options(const OrtSessionOptions* session) {
  const Owned<OrtKeyValuePairs> entries(get(api->GetSessionOptionsConfigEntries, session), api->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  const std::string prefix = format("ep.{}.", lower_case(kProviderName));
  for (size_t i = 0; i < count; ++i) {
    const std::string key = lower_case(keys[i]);
    if (key.starts_with(prefix)) set(key.substr(prefix.size()), values[i]);
  }
  if (name_lists_.contains(kAllowedNames) && (name_lists_.contains(kDeniedNames) || !denied_types_.empty())) {
    throw InvalidArgument("{} and the deny lists exclude each other", kAllowedNames);
  }
  // Later, a device that is missing would look like one that refuses every node.
  query_placement(empty_model(), device, compile_);
}

void Options::set(const std::string& key, const std::string& value) {
  constexpr int64_t kMostThreads = 1024;
  constexpr int64_t kMostCount = 1'000'000;
  if (key == "device") {
    device = value;
  } else if (key == "threads") {
    compile_.threads = static_cast<int>(whole_number(key, value, 0, kMostThreads));
  } else if (key == "plugin") {
    load_device_plugin(value);
  } else if (key == "max_num_subgraphs") {
    most_pieces = static_cast<size_t>(whole_number(key, value, 0, kMostCount));
  } else if (key == "deny_list" || key == "deny_list:layer_type") {
    for (const std::string& type : items_of(value)) denied_types_.push_back(lower_case(type));
  } else if (key == kDeniedNames || key == kAllowedNames || key.ends_with("_16bit_names_list")) {
    if (auto names = items_of(value); !names.empty()) name_lists_[key] = std::move(names);
  } else {
    if (key == "calibration_frames" || key == "advanced_options:calibration_frames") {
      calibration_frames = static_cast<size_t>(whole_number(key, value, 1, kMostCount));
    }
    compile_.settings[key] = value;
  }
}

void Options::require_names_in(const GraphView& graph) const {
  // The layer may be in a body, which ONNX Runtime offers apart.
  if (graph.is_inner || std::ranges::any_of(graph.nodes, &NodeView::has_subgraphs)) return;
  for (const auto& [key, patterns] : name_lists_) {
    for (const std::string& pattern : patterns) {
      if (std::ranges::any_of(graph.nodes, [&](const NodeView& node) { return is_called(node, pattern); })) continue;
      std::vector<std::string> known;
      known.reserve(graph.nodes.size());
      for (const NodeView& node : graph.nodes) known.push_back(node.name);
      throw InvalidArgument(
          "{}: {} has no layer '{}', or ONNX Runtime merged it with another\n  hint: the nearest are {}", key,
          graph.path, pattern, quoted_list(nearest_names(pattern, known)));
    }
  }
}

std::optional<std::string> Options::objection(const NodeView& node) const {
  const auto is_listed = [&](const char* key) {
    return std::ranges::any_of(name_lists_.at(key), [&](const std::string& name) { return is_called(node, name); });
  };
  if (std::ranges::count(denied_types_, lower_case(node.op)) > 0) return "deny_list:layer_type has its operator";
  if (name_lists_.contains(kDeniedNames) && is_listed(kDeniedNames)) return format("{} has it", kDeniedNames);
  if (name_lists_.contains(kAllowedNames) && !is_listed(kAllowedNames)) return format("{} lacks it", kAllowedNames);
  return std::nullopt;
}

CompileOptions Options::for_piece(const GraphView& graph, const NodeSet& set) const {
  CompileOptions options = compile_;
  for (const auto& [key, patterns] : name_lists_) {
    if (key == kDeniedNames || key == kAllowedNames) continue;
    std::vector<std::string> own;
    for (const std::string& name : patterns) {
      if (std::ranges::any_of(set, [&](size_t node) { return is_called(graph.nodes[node], name); }))
        own.push_back(name);
    }
    if (!own.empty()) options.settings[key] = join(own, ",");
  }
  return options;
}

}  // namespace brink::ort
