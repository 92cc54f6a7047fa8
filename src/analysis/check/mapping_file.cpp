#include <pugixml.hpp>

#include <set>

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "brink/check.h"

namespace brink {
namespace {

/// The first child or attribute of that name, in any letter case.
template <class Range>
auto named_in(const Range& range, std::string_view name) {
  for (const auto& item : range) {
    if (lower_case(item.name()) == name) return item;
  }
  return std::remove_cvref_t<decltype(*range.begin())>();
}

struct MappedPort {
  std::string name;
  std::string port;
};

MappedPort mapped_port(pugi::xml_node element) {
  pugi::xml_attribute port = named_in(element.attributes(), "out_port_id");
  if (!port) port = named_in(element.attributes(), "output_port_id");
  return {named_in(element.attributes(), "name").value(), std::string(trim(port.value()))};
}

/// Later converters put the tensor's own name where the number of the port was.
std::string framework_name(const MappedPort& source) {
  const auto number = parse_integer(source.port);
  if (!number && !source.port.empty()) return source.port;
  return number.value_or(0) == 0 ? source.name : format("{}:{}", source.name, *number);
}

}  // namespace

NameMapping read_mapping(const std::string& path) {
  const MappedFile file = MappedFile::open(path);
  pugi::xml_document document;
  if (const auto parsed = document.load_buffer(file.bytes().data(), file.bytes().size()); !parsed) {
    throw InvalidArgument("{}: a mapping file is XML, and this is not: {} at byte {}", path, parsed.description(),
                          parsed.offset);
  }
  std::vector<std::pair<MappedPort, MappedPort>> entries;
  std::map<std::string, std::set<int64_t>> ports;
  for (const pugi::xml_node map : named_in(document.children(), "mapping").children()) {
    const MappedPort layer = mapped_port(named_in(map.children(), "ir"));
    const MappedPort source = mapped_port(named_in(map.children(), "framework"));
    if (layer.name.empty() || source.name.empty()) continue;
    entries.emplace_back(layer, source);
    ports[layer.name].insert(parse_integer(layer.port).value_or(0));
  }
  if (entries.empty()) {
    throw InvalidArgument("{}: expected <mapping> with <map> elements that each have a <framework> and an <IR> name",
                          path);
  }

  // IR numbers a layer's outputs after its inputs, so only their order tells which is which.
  NameMapping mapping;
  for (const auto& [layer, source] : entries) {
    const std::set<int64_t>& all = ports[layer.name];
    const auto output = std::distance(all.begin(), all.find(parse_integer(layer.port).value_or(0)));
    mapping.emplace_back(all.size() == 1 ? layer.name : format("{}.{}", layer.name, output), framework_name(source));
  }
  return mapping;
}

}  // namespace brink
