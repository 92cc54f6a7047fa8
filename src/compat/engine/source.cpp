#include "compat/engine/source.h"

#include <algorithm>

#include "api/model/held_files.h"
#include "formats/ir/tensors.h"

namespace brink::compat {
namespace {

/// Files up to this size are copied, so that a model does not depend on them.
constexpr size_t kCopiedBytes = 16 << 20;

SteadyReading::File file_in_memory(std::string bytes, const std::string& path) {
  return {.content = MappedFile::from_memory(std::move(bytes), path), .is_copy = true};
}

void append_missing(std::vector<std::string>& paths, const std::vector<std::string>& more) {
  for (const std::string& path : more) {
    if (std::ranges::count(paths, path) == 0) paths.push_back(path);
  }
}

}  // namespace

void Additions::merge(const Additions& other) {
  append_missing(libraries, other.libraries);
  append_missing(gpu_layers, other.gpu_layers);
  offloads |= other.offloads;
}

ReadOptions Additions::read_options() const {
  ReadOptions options;
  for (const std::string& path : libraries) options.extensions.load_library(path);
  for (const std::string& path : gpu_layers) options.extensions.load_gpu_layers(path);
  if (offloads) options.offload.nodes = {"auto"};
  return options;
}

Source::Source(std::string path, const std::string& weights) : path_(std::move(path)) {
  if (!weights.empty()) *this = with_weights_file(weights);
}

Source Source::in_memory(std::string content, std::string weights) {
  Source source("<memory>", "");
  source.files_[source.path_] = file_in_memory(std::move(content), source.path_);
  return source.with_weights(std::move(weights));
}

Source Source::with_weights(std::string weights) const {
  Source source = *this;
  const std::string beside = formats::ir::weights_path(path_);
  source.files_[beside] = file_in_memory(std::move(weights), beside);
  return source;
}

Source Source::with_weights_file(const std::string& weights) const {
  // Programs for IR pass the .bin that would lie beside any model, whether there is one or not.
  if (weights == formats::ir::weights_path(path_)) return *this;
  std::string bytes;
  SteadyReading::run({}, [&] { bytes = MappedFile::open(weights).bytes(); });
  return with_weights(std::move(bytes));
}

Model Source::read(const ReadOptions& options) {
  FileCapture capture(kCopiedBytes);
  Model model = read_with_held_files(path_, files_, options);
  files_ = capture.files;
  path_ = model.files().front();  // For a folder, it is the file inside.
  return model;
}

std::string Source::text() const {
  std::string text;
  SteadyReading::run(files_, [&] { text = MappedFile::open(path_).bytes(); });
  return text;
}

}  // namespace brink::compat
