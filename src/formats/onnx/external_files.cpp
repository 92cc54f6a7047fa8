#include "formats/onnx/external_files.h"

#include <set>

#include "base/errors.h"
#include "base/limits.h"
#include "formats/common/encoding/wire.h"
#include "formats/onnx/model.h"

namespace brink::formats::onnx {
namespace {

enum class Part : std::uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor };
using enum Part;

struct Nesting {
  Part outer;
  std::uint32_t field;
  Part inner;
};

/// Every way from a model to a tensor.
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
};

constexpr std::string_view kAnyStamp = "brink-weights-";
constexpr std::string_view kStampOfVersion = "brink-weights-1:";

struct ExternalTensor {
  std::string location;
  std::optional<int64_t> offset = 0;
  std::string_view doc_string;
};

void collect_external(std::string_view bytes, Part part, size_t graphs_entered, std::vector<ExternalTensor>& found) {
  if (part == graph && graphs_entered++ > limits::kSubgraphDepth) return;
  ExternalTensor stored;
  for (const wire::Field& field : wire::Message(bytes)) {
    if (field.type() != wire::Type::bytes) continue;
    if (part == tensor && field.number() == 12) stored.doc_string = field.bytes();
    if (part == tensor && field.number() == 13) {
      const auto [key, value] = parse_entry(field.bytes());
      if (key == "location") stored.location = value;
      if (key == "offset") stored.offset = parse_integer(value);
    }
    for (const auto& [outer, number, inner] : kNestings) {
      if (outer == part && number == field.number()) collect_external(field.bytes(), inner, graphs_entered, found);
    }
  }
  if (!stored.location.empty()) found.push_back(std::move(stored));
}

std::vector<ExternalTensor> external_tensors(const MappedFile& file) {
  std::vector<ExternalTensor> found;
  collect_external(file.bytes(), model, 0, found);
  return found;
}

}  // namespace

std::vector<std::string> external_files(const MappedFile& file) {
  const std::string folder = file.path().substr(0, file.path().rfind('/') + 1);
  std::set<std::string> paths;
  for (const ExternalTensor& stored : external_tensors(file)) paths.insert(folder + stored.location);
  return {paths.begin(), paths.end()};
}

std::string data_stamp(std::uint64_t digest) { return format("{}{:016x}", kStampOfVersion, digest); }

std::map<std::string, std::string> expected_stamps(const MappedFile& file) {
  std::map<std::string, std::string> stamps;
  for (const auto& [location, offset, doc_string] : external_tensors(file)) {
    if (offset == 0) stamps[location] = "";
    if (offset == kStampPageBytes && doc_string.starts_with(kAnyStamp)) stamps.emplace(location, doc_string);
  }
  return stamps;
}

void require_stamp(const MappedFile& data, std::string_view expected) {
  std::string_view stamp = data.bytes().starts_with(kAnyStamp) ? data.bytes().substr(0, kStampPageBytes) : "";
  stamp = stamp.substr(0, stamp.find('\0'));
  if (stamp != expected) {
    throw InvalidModel(
        "{} is not the weights file that was written with it\n"
        "  hint: convert the model again, or copy both files from one conversion",
        data.path());
  }
  if (stamp.empty() || stamp.starts_with(kStampOfVersion)) return;
  throw Unsupported("{} has the stamp '{}', which is of a later version than this brink reads\n  hint: upgrade brink",
                    data.path(), stamp);
}

}  // namespace brink::formats::onnx
