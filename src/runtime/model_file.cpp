#include "formats/ir/reader.h"
#include "formats/ir/writer.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "formats/tensorflow/reader.h"
#include "formats/tflite/reader.h"
#include "ops/opaque.h"
#include "runtime/foreign_file.h"
#include "runtime/in_file.h"
#include "runtime/model_access.h"
#include "runtime/model_impl.h"
#include "transform/prepare/compress.h"
#include "transform/simplify/simplify.h"

namespace brink {
namespace {

struct Reader {
  const char* format;
  bool (*recognizes)(std::string_view bytes);
  Graph (*read)(const MappedFile& file, const formats::ReadOptions& options);
};

// Formats with a signature come first: protocol buffers have none. A SavedModel starts like an ONNX model.
constexpr Reader kReaders[] = {
    {"TFLite", formats::tflite::recognizes, formats::tflite::read},
    {"OpenVINO IR", formats::ir::recognizes, formats::ir::read},
    {"TensorFlow", formats::tensorflow::recognizes, formats::tensorflow::read},
    {"ONNX", formats::onnx::recognizes, formats::onnx::read},
};

formats::ReadOptions reader_options(const ReadOptions& options) {
  formats::ReadOptions result{.outputs = options.outputs};
  for (const InputChoice& input : options.inputs) {
    result.inputs.push_back({.name = input.name, .element = input.type, .frozen = input.frozen});
    if (input.shape) result.inputs.back().shape = requested_shape(input.name, *input.shape);
  }
  return result;
}

Model read_model(const MappedFile& file, const ReadOptions& options) {
  for (const Reader& reader : kReaders) {
    if (!reader.recognizes(file.bytes())) continue;
    return ModelAccess::from_graph(reader.read(file, reader_options(options)), file.path(), reader.format);
  }
  refuse_foreign_file(file);
}

/// Writes the graph, and returns the files that it made.
std::vector<std::string> write_model(const Graph& graph, const std::string& path, bool as_ir) {
  if (!as_ir) return formats::onnx::write(graph, path);
  formats::ir::write(graph, path);
  return {path, path.substr(0, path.rfind('.')) + ".bin"};
}

std::string stem_of(const std::string& path) {
  const size_t start = path.rfind('/') + 1;
  return path.substr(start, path.rfind('.') - start);
}

}  // namespace

Model Model::read(const std::string& path, const ReadOptions& options) {
  return in_file(path, [&] {
    formats::tensorflow::refuse_if_unfrozen(path);
    refuse_if_folder(path);
    return read_model(MappedFile::open(path), options);
  });
}

Model Model::read(std::span<const std::byte> bytes, const std::string& path, const ReadOptions& options) {
  return in_file(path, [&] {
    return read_model(MappedFile::from_memory({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, path),
                      options);
  });
}

SaveReport Model::save(const std::string& path, const SaveOptions& options) const& {
  return Model(*this).save(path, options);
}

SaveReport Model::save(const std::string& path, const SaveOptions& options) && {
  const bool as_ir = lower_case(path).ends_with(".xml");
  if (!as_ir && !lower_case(path).ends_with(".onnx")) {
    throw InvalidArgument("{}: expected a name that ends in .onnx for ONNX, or in .xml for OpenVINO IR", path);
  }
  SaveReport report;
  const std::string source = impl_->path;
  const Graph graph = in_file(source, [&] {
    ops::refuse(ops::unsupported_nodes(impl_->graph));
    Graph simplified = simplify(Impl::take_graph(std::move(impl_)), {.fuse = options.fuse, .portable = true});
    simplified.info.name = options.name.empty() ? stem_of(path) : options.name;
    if (!options.compress_to_fp16) return simplified;
    auto compressed = compress_to_f16(simplified);
    report.kept_in_f32 = std::move(compressed.kept_in_f32);
    return std::move(compressed.graph);
  });
  report.files = in_file(path, [&] { return write_model(graph, path, as_ir); });
  return report;
}

}  // namespace brink
