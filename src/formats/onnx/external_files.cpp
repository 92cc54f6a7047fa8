#include "formats/onnx/external_files.h"

#include <set>

#include "base/limits.h"
#include "formats/common/wire.h"

namespace brink::formats::onnx {
namespace {

enum class Part : std::uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor, external_entry };
using enum Part;

struct Nesting {
  Part outer;
  std::uint32_t field;
  Part inner;
};

/// Every way from a model to a tensor's external data.
constexpr Nesting kNestings[] = {
    {model, 7, graph},
    {model, 25, function},
    {function, 7, node},
    {function, 11, attribute},
    {graph, 1, node},
    {graph, 5, tensor},
    {graph, 15, sparse_tensor},
    {node, 5, attribute},
    {attribute, 5, tensor},
    {attribute, 6, graph},
    {attribute, 10, tensor},
    {attribute, 11, graph},
    {attribute, 22, sparse_tensor},
    {sparse_tensor, 1, tensor},
    {sparse_tensor, 2, tensor},
    {tensor, 13, external_entry},
};

void collect_locations(std::string_view bytes, Part part, size_t graphs_entered, std::set<std::string>& locations) {
  if (part == graph && graphs_entered++ > limits::kSubgraphDepth) return;
  std::string_view key;
  std::string_view value;
  for (const wire::Field& field : wire::Message(bytes)) {
    if (field.type() != wire::Type::bytes) continue;
    if (field.number() == 1) key = field.bytes();
    if (field.number() == 2) value = field.bytes();
    for (const auto& [outer, number, inner] : kNestings) {
      if (outer == part && number == field.number()) collect_locations(field.bytes(), inner, graphs_entered, locations);
    }
  }
  if (part == external_entry && key == "location") locations.emplace(value);
}

}  // namespace

std::vector<std::string> external_files(const MappedFile& file) {
  std::set<std::string> locations;
  collect_locations(file.bytes(), model, 0, locations);
  const std::string folder = file.path().substr(0, file.path().rfind('/') + 1);
  std::vector<std::string> paths;
  paths.reserve(locations.size());
  for (const std::string& location : locations) paths.push_back(folder + location);
  return paths;
}

}  // namespace brink::formats::onnx
