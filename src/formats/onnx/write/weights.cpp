#include "formats/onnx/write/weights.h"

#include "base/errors.h"
#include "base/files/model_pair.h"
#include "base/files/output_file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "formats/onnx/external_files.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/writer.h"

namespace brink::formats::onnx {
namespace {

constexpr std::uint32_t kGraphField = 7;
constexpr std::uint32_t kInitializerField = 5;
constexpr std::uint32_t kRawDataField = 9;

Encoder tensor_header(const Weight& weight) {
  Encoder header;
  for (const int64_t size : weight.nibbles ? weight.nibbles->shape : Ints(weight.tensor.shape()))
    header.integer(1, size);
  return header.integer(2, weight.nibbles ? data_type(*weight.nibbles) : data_type(weight.tensor.type()))
      .text(8, weight.name);
}

std::uint64_t gap_to(std::uint64_t position, std::uint64_t alignment) {
  return (alignment - position % alignment) % alignment;
}

/// All of an initializer field up to its elements, for one that starts at `position` in the file.
std::string inline_opening(const Weight& weight, std::uint64_t position) {
  Encoder header = tensor_header(weight);
  // The filler is the tensor's doc string, whose tag and length take two bytes.
  const std::uint64_t start = position + 2 * Encoder::kOpeningBytes + header.size();
  if (start % kAlignment != 0) header.text(12, std::string(gap_to(start + 2, kAlignment), ' '));
  header.open(kRawDataField, weight.tensor.size_bytes());
  return Encoder().open(kInitializerField, header.size() + weight.tensor.size_bytes()).bytes() + header.bytes();
}

std::string_view elements_of(const Weight& weight) {
  return {reinterpret_cast<const char*>(weight.tensor.data()), weight.tensor.size_bytes()};
}

std::uint64_t digest_of(const std::vector<Weight>& weights) {
  std::string hashes;
  for (const Weight& weight : weights) hashes += to_string(hash_bytes(elements_of(weight)));
  return hash_bytes(hashes).low;  // The stamp has 64 bits.
}

std::vector<std::string> write_with_external_data(const std::string& path, Encoder model, Encoder graph,
                                                  const std::vector<Weight>& weights) {
  const std::string data_path = path + ".data";
  require_pair(data_path, path);
  OutputFile data(data_path);
  const std::string stamp = data_stamp(digest_of(weights));
  data.write(stamp);
  for (const Weight& weight : weights) {
    // The ONNX specification asks for offsets that are multiples of the page size.
    data.write(std::string(gap_to(data.size(), kStampPageBytes), '\0'));
    Encoder tensor = tensor_header(weight);
    if (&weight == &weights.front()) tensor.text(12, stamp);
    const auto add_entry = [&](std::string_view key, const std::string& value) {
      tensor.message(13, Encoder().text(1, key).text(2, value));
    };
    add_entry("location", data_path.substr(data_path.rfind('/') + 1));
    add_entry("offset", format("{}", data.size()));
    add_entry("length", format("{}", weight.tensor.size_bytes()));
    graph.message(kInitializerField, tensor.integer(14, 1));
    data.write(weight.tensor);
  }
  if (model.size() + graph.size() + Encoder::kOpeningBytes > kLargestFileBytes) {
    throw Unsupported("the model is past ONNX's limit of 2 GiB even without its weights");
  }
  OutputFile file(path);
  file.write(model.message(kGraphField, graph).bytes());
  std::vector<std::string> written{path, data_path};
  commit_together(data, file);
  return written;
}

}  // namespace

Encoder encode_tensor(const Weight& weight) { return tensor_header(weight).text(kRawDataField, elements_of(weight)); }

std::vector<std::string> write_model_file(const std::string& path, const Encoder& model, const Encoder& graph,
                                          const std::vector<Weight>& weights, std::uint64_t largest_file_bytes) {
  const std::uint64_t graph_start = model.size() + Encoder::kOpeningBytes;
  std::uint64_t end = graph_start + graph.size();
  for (const Weight& weight : weights) end += inline_opening(weight, end).size() + weight.tensor.size_bytes();
  if (end > largest_file_bytes) return write_with_external_data(path, model, graph, weights);

  OutputFile file(path);
  file.write(Encoder(model).open(kGraphField, end - graph_start).bytes());
  file.write(graph.bytes());
  for (const Weight& weight : weights) {
    file.write(inline_opening(weight, file.size()));
    file.write(weight.tensor);
  }
  std::vector<std::string> written{path};  // Nothing may fail once the earlier file is gone.
  file.commit();
  return written;
}

}  // namespace brink::formats::onnx
