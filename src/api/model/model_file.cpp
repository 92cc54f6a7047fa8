#include <sys/stat.h>

#include "api/extensions/extensions_access.h"
#include "api/in_file.h"
#include "api/model/foreign_file.h"
#include "api/model/held_files.h"
#include "api/model/model_impl.h"
#include "api/model_access.h"
#include "api/unsupported.h"
#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "base/files/steady_reading.h"
#include "base/metadata_keys.h"
#include "formats/common/import/input_ranks.h"
#include "formats/common/import/signatures.h"
#include "formats/common/import/yolo_config.h"
#include "formats/ir/reader.h"
#include "formats/ir/tensors.h"
#include "formats/ir/writer.h"
#include "formats/onnx/external_files.h"
#include "formats/onnx/model.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "formats/tensorflow/reader.h"
#include "formats/tflite/reader.h"
#include "graph/copier.h"
#include "offload/session.h"
#include "transform/integer/dynamic.h"
#include "transform/integer/integer.h"
#include "transform/prepare/compress.h"
#include "transform/simplify/assertions.h"
#include "transform/simplify/simplify.h"

namespace brink {
namespace {

struct Reader {
  const char* format;
  bool (*recognizes)(std::string_view bytes);
  Graph (*read)(const MappedFile& file, const formats::ReadOptions& options);
  std::vector<std::string> (*weight_files)(const MappedFile& file) = nullptr;
  OnnxHeader (*header)(std::string_view bytes) = nullptr;
};

std::vector<std::string> ir_weight_files(const MappedFile& xml) { return {formats::ir::weights_path(xml.path())}; }

Graph read_tflite(const MappedFile& file, const formats::ReadOptions& options) {
  return formats::tflite::read(file, options, formats::tensorflow::translate_flex_node);
}

// Formats with a signature come first: protocol buffers have none. A SavedModel starts like an ONNX model.
constexpr Reader kReaders[] = {
    {"TFLite", formats::tflite::recognizes, read_tflite},
    {"OpenVINO IR", formats::ir::recognizes, formats::ir::read, ir_weight_files},
    {"TensorFlow", formats::tensorflow::recognizes, formats::tensorflow::read, formats::tensorflow::weight_files},
    {"ONNX", formats::onnx::recognizes, formats::onnx::read, formats::onnx::external_files,
     formats::onnx::parse_header},
};

formats::ReadOptions reader_options(const ReadOptions& options) {
  formats::ReadOptions result{.outputs = options.outputs, .custom = ExtensionsAccess::catalog(options.extensions)};
  result.signature = options.signature;
  result.tags = options.tags;
  for (const InputChoice& input : options.inputs) {
    result.inputs.push_back({.name = input.name, .element = input.type, .frozen = input.frozen});
    if (input.shape) result.inputs.back().shape = requested_shape(input.name, *input.shape);
  }
  return result;
}

Graph read_graph(const Reader& reader, const MappedFile& file, const ReadOptions& options) {
  const formats::ReadOptions settings = reader_options(options);
  const auto read = [&](formats::ReadOptions chosen) {
    if (options.offload.nodes.empty()) return reader.read(file, chosen);
    offload::Session session(options.offload);
    chosen.offloader = &session;
    return session.read([&] { return reader.read(file, chosen); });
  };
  if (options.transformations_config.empty()) return read(settings);
  const bool has_channels_last =
      reader.format == std::string_view("TensorFlow") || reader.format == std::string_view("TFLite");
  return formats::YoloConfig(options.transformations_config).apply(read, settings, has_channels_last);
}

Model read_content(const MappedFile& file, const ReadOptions& options) {
  for (const Reader& reader : kReaders) {
    if (!reader.recognizes(file.bytes())) continue;
    if (!options.tags.empty() && !formats::tensorflow::is_saved_model(file.bytes())) {
      throw InvalidArgument("only a SavedModel has tags\n  hint: leave {} out", Remedy::tags);
    }
    // These two walk the whole file, and its pages should not come back while the weights are in memory too.
    std::optional<OnnxHeader> header;
    if (reader.header != nullptr) header = reader.header(file.bytes());
    std::vector<std::string> weight_files;
    if (reader.weight_files != nullptr) weight_files = reader.weight_files(file);

    Graph graph = read_graph(reader, file, options);
    if (!options.signature.empty()) formats::find_signature(graph.info.signatures, options.signature);
    // An operator that a GPU kernel replaces has left its own translation behind.
    if (!ops::custom_nodes(graph).empty()) graph = without_dead_code(std::move(graph));
    Model model = ModelAccess::from_graph(std::move(graph), file.path(), reader.format);
    if (header) ModelAccess::set_header(model, *std::move(header));
    for (const std::string& path : weight_files) note_read(path);  // Also those that a cut has left unread.
    ModelAccess::set_weight_files(model, std::move(weight_files));
    return model;
  }
  refuse_foreign_file(file);
}

/// From `bytes` if there are any. `earlier` has the files of a model that is read a second time.
Model read_model(const std::string& path, const std::optional<MappedFile>& bytes, const ReadOptions& options,
                 const SteadyReading::Files& earlier = {}) {
  std::optional<Model> model;
  const SteadyReading::Files files =
      SteadyReading::run(earlier, [&] { model = read_content(bytes ? *bytes : MappedFile::open(path), options); });
  const auto remake = [path, bytes, options, files](const Extensions& extensions) {
    ReadOptions changed = options;
    changed.extensions = extensions;
    return in_file(path, [&] { return read_model(path, bytes, changed, files); });
  };
  ModelAccess::set_recipe(*model, {options.extensions, remake});
  return std::move(*model);
}

bool is_same_file(const std::string& first, const std::string& second) {
  struct stat a{};
  struct stat b{};
  return stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/// Naming the source itself replaces it as a whole. Any other target must leave each of its files alone.
void protect_source(const std::string& source, std::vector<std::string> files, const std::string& target, bool as_ir) {
  if (is_same_file(source, target)) return;
  files.push_back(source);
  for (const std::string& written : {target, as_ir ? formats::ir::weights_path(target) : target + ".data"}) {
    for (const std::string& file : files) {
      if (!is_same_file(file, written)) continue;
      throw InvalidArgument(
          "writing {} would replace {}, which holds the weights of {}\n  hint: choose another name or folder", target,
          file, source);
    }
  }
}

/// Each of the two formats has its own way to ask for an older form.
void check_version(const std::string& path, bool as_ir, const SaveOptions& options) {
  using formats::onnx::kNewestOpset, formats::onnx::kOldestOpset;
  if (as_ir && options.opset) {
    throw InvalidArgument("{}: {} is for ONNX\n  hint: end the name in .onnx, or choose a release of OpenVINO with {}",
                          path, Remedy::save_opset, Remedy::save_target);
  }
  if (!as_ir && !options.target.empty()) {
    throw InvalidArgument("{}: {} is for OpenVINO IR\n  hint: end the name in .xml, or choose an opset with {}", path,
                          Remedy::save_target, Remedy::save_opset);
  }
  if (options.opset && (*options.opset < kOldestOpset || *options.opset > kNewestOpset)) {
    throw InvalidArgument("{}: {} is {}, but brink writes opsets {} to {}", path, Remedy::save_opset, *options.opset,
                          kOldestOpset, kNewestOpset);
  }
}

void require_input_ranks(const Graph& graph) {
  for (const Port& port : graph.inputs()) {
    if (graph.shape(port.value).is_ranked()) continue;
    throw Unsupported(
        "input '{}' may have any of several ranks, and OpenVINO cannot compile such IR\n  hint: give it a shape with "
        "{}, and -1 for each size that stays open",
        port.name, Remedy::input_shape);
  }
}

std::string stem_of(const std::string& path) {
  const size_t start = path.rfind('/') + 1;
  return path.substr(start, path.rfind('.') - start);
}

}  // namespace

Model Model::read(const std::string& path, const ReadOptions& options) {
  const std::string file = formats::tensorflow::model_file_in(path);
  return in_file(file, [&] {
    formats::tensorflow::refuse_if_unfrozen(file);
    refuse_if_folder(file);
    if (file != path) {
      // A damaged SavedModel may pass for ONNX.
      const MappedFile content = MappedFile::open(file);
      if (!formats::tensorflow::recognizes(content.bytes())) refuse_foreign_file(content);
    }
    return read_model(file, std::nullopt, options);
  });
}

Model Model::read(std::span<const std::byte> bytes, const std::string& path, const ReadOptions& options) {
  return in_file(path, [&] {
    return read_model(path, MappedFile::from_memory({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, path),
                      options);
  });
}

Model read_with_held_files(const std::string& path, const SteadyReading::Files& files, const ReadOptions& options) {
  if (files.empty()) return Model::read(path, options);
  return in_file(path, [&] { return read_model(path, std::nullopt, options, files); });
}

SaveReport Model::save(const std::string& path, const SaveOptions& options) const& {
  return Model(*this).save(path, options);
}

SaveReport Model::save(const std::string& path, const SaveOptions& options) && {
  const bool as_ir = lower_case(path).ends_with(".xml");
  if (!as_ir && !lower_case(path).ends_with(".onnx")) {
    throw InvalidArgument("{}: expected a name that ends in .onnx for ONNX, or in .xml for OpenVINO IR", path);
  }
  check_version(path, as_ir, options);
  const formats::ir::Target target = formats::ir::target_named(options.target);
  SaveReport report;
  const std::string source = impl_->path;
  protect_source(source, impl_->weight_files, path, as_ir);
  refuse_unsupported(*this);
  const Graph graph = in_file(source, [&] {
    Graph expanded = expand_quantized(ops::without_gpu_replacements(Impl::take_graph(std::move(impl_))));
    if (as_ir && has_dynamic_quantization(expanded))
      expanded = expand_dynamic(simplify(std::move(expanded), {.fuse = false}));
    if (as_ir) expanded = expand_exact_sums(std::move(expanded));
    Graph simplified =
        simplify(formats::with_input_ranks(std::move(expanded)), {.fuse = options.fuse, .portable = true});
    if (as_ir) require_input_ranks(simplified);
    simplified = expand_assertions(std::move(simplified));
    simplified.info.metadata.erase(kReadingNotice);
    simplified.info.name = options.name.empty() ? stem_of(path) : options.name;
    if (!options.compress_to_fp16) return simplified;
    auto compressed = compress_to_f16(simplified);
    report.kept_in_f32 = std::move(compressed.kept_in_f32);
    return std::move(compressed.graph);
  });
  if (as_ir) {
    report.files = {path, formats::ir::weights_path(path)};
    report.version = target.ir_version;
    in_file(path, [&] { formats::ir::write(graph, path, target); });
  } else {
    auto written = in_file(path, [&] { return formats::onnx::write(graph, path, {.opset = options.opset}); });
    report.files = std::move(written.files);
    report.version = written.opset;
  }
  return report;
}

}  // namespace brink
