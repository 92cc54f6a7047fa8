#include "formats/common/import/yolo_config.h"

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "base/json/json.h"
#include "graph/copier.h"
#include "graph/operators/build.h"

namespace brink::formats {
namespace {

/// The "custom_attributes" of the first replacement.
class ReplacementAttributes {
 public:
  explicit ReplacementAttributes(const std::map<std::string, std::string>& leaves) : leaves_(leaves) {}

  const std::string* find(std::string_view name) const {
    const auto found = leaves_.find(format("/0/custom_attributes/{}", name));
    return found == leaves_.end() ? nullptr : &found->second;
  }

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const {
    const std::string* text = find(name);
    if (text == nullptr && fallback) return *fallback;
    if (text == nullptr) throw InvalidArgument("its custom_attributes have no number '{}'", name);
    const auto value = *text == "true" || *text == "false" ? *text == "true" ? 1 : 0 : parse_integer(*text);
    if (!value) throw InvalidArgument("'{}' is '{}', which is not a whole number", name, *text);
    return *value;
  }

  std::vector<std::string> list(std::string_view name) const {
    std::vector<std::string> items;
    while (const std::string* item = find(format("{}/{}", name, items.size()))) items.push_back(*item);
    return items;
  }

 private:
  const std::map<std::string, std::string>& leaves_;
};

/// The id of the only replacement.
std::string replacement_id(const std::map<std::string, std::string>& leaves) {
  std::vector<std::string> ids;
  for (auto id = leaves.find("/0/id"); id != leaves.end(); id = leaves.find(format("/{}/id", ids.size())))
    ids.push_back(id->second);
  if (ids.empty()) throw InvalidArgument("it is not a list of replacements, each with an \"id\"");
  std::vector<std::string> others = ids;
  std::erase_if(others, [](const std::string& id) { return id == "TFYOLO" || id == "TFYOLOV3"; });
  if (!others.empty()) {
    throw Unsupported(
        "brink applies the replacements TFYOLO and TFYOLOV3, but not {}\n"
        "  hint: leave the file out, so that the graph is read as it is, or cut it with {}",
        quoted_list(others), Remedy::outputs);
  }
  if (ids.size() > 1) throw InvalidArgument("it has {} replacements for YOLO, where one is needed", ids.size());
  return ids[0];
}

ValueId with_channels_first(Builder& b, ValueId x, const RegionYolo& layer, bool has_channels_last) {
  const Shape& shape = b.shape(x);
  if (shape.is_ranked() && shape.rank() != 4) return x;
  const auto fits = [&](size_t axis) { return shape.is_ranked() && shape[axis] == layer.channels(); };
  return (fits(1) != fits(3) ? fits(3) : has_channels_last) ? ops::to_channels_first(b, x, 4) : x;
}

}  // namespace

YoloConfig::YoloConfig(std::string path) : path_(std::move(path)) {
  const MappedFile file = MappedFile::open(path_);
  try {
    parse(file.bytes());
  } catch (const Error& error) {
    throw with_context(error, path_);
  }
}

void YoloConfig::parse(std::string_view json) {
  const auto leaves = parse_leaves(json);
  const bool is_v3 = replacement_id(leaves) == "TFYOLOV3";
  const ReplacementAttributes given(leaves);
  if (is_v3) entry_points_ = given.list("entry_points");
  if (is_v3 && entry_points_.empty()) throw InvalidArgument("its custom_attributes have no list 'entry_points'");

  RegionYolo layer{.coordinates = given.integer("coords"),
                   .classes = given.integer("classes"),
                   .has_softmax = given.integer("do_softmax", is_v3 ? 0 : 1) != 0,
                   .first_axis = given.integer("axis", 1),
                   .last_axis = given.integer("end_axis", -1)};
  for (size_t i = 0; i < (is_v3 ? entry_points_.size() : 1); ++i) {
    const auto mask = given.list(is_v3 && given.find("masks/0/0") != nullptr ? format("masks/{}", i) : "mask");
    layer.regions = layer.has_softmax ? given.integer("num") : std::ssize(mask);
    if (is_v3 && layer.regions == 0) throw InvalidArgument("it has no mask for the entry point '{}'", entry_points_[i]);
    layers_.push_back(layer);
  }
}

Graph YoloConfig::apply(const std::function<Graph(const ReadOptions&)>& read, ReadOptions options,
                        bool has_channels_last) const {
  if (!entry_points_.empty() && !options.outputs.empty())
    throw InvalidArgument("the entry points in {} choose the outputs\n  hint: leave {} out", path_, Remedy::outputs);
  for (const std::string& node : entry_points_) options.outputs.push_back("0:" + node);
  const Graph source = [&] {
    try {
      return read(options);
    } catch (const Error& error) {
      if (entry_points_.empty() || error.kind() != Error::Kind::invalid_argument) throw;
      throw with_context(error, format("with the entry points of {}", path_));
    }
  }();
  if (!entry_points_.empty() && source.outputs().size() != layers_.size())
    throw InvalidArgument("{}: two of its entry points read the same tensor", path_);

  Graph graph;
  Copier copier(source, graph);
  copier.copy_sources();
  for (const Node& node : source.nodes()) copier.copy(node);
  for (size_t i = 0; i < source.outputs().size(); ++i) {
    const Port& port = source.outputs()[i];
    const RegionYolo& layer = layers_[entry_points_.empty() ? 0 : i];
    const Origin origin{port.name + "/YoloRegion", "RegionYolo"};
    Builder b(graph, {origin});
    try {
      const ValueId y = region_yolo(b, with_channels_first(b, copier(port.value), layer, has_channels_last), layer);
      graph.add_name(y, {origin.name});
      graph.add_output(origin.name, y);
    } catch (const Error& error) {
      throw InvalidArgument(
          "{} does not fit '{}': {}\n  hint: give it the classes and masks that the model was trained with", path_,
          port.name, error);
    }
    graph.info.source_nodes.push_back(origin);
  }
  for (const State& state : source.states()) graph.write_state(copier(state.read), copier(state.write));
  return graph;
}

}  // namespace brink::formats
