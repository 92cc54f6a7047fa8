#pragma once

#include "base/files/steady_reading.h"
#include "brink/model.h"

namespace brink::compat {

/// The user's code that a Core has been given.
struct Additions {
  std::vector<std::string> libraries = {};
  std::vector<std::string> gpu_layers = {};
  bool offloads = false;

  /// Adds those of `other` that are missing.
  void merge(const Additions& other);
  ReadOptions read_options() const;
  bool operator==(const Additions&) const = default;
};

/// A model's files. brink takes outputs and extensions only when it reads a model, so they may be needed again.
class Source {
 public:
  /// `weights` is for IR whose .bin does not lie beside it.
  Source(std::string path, const std::string& weights);
  static Source in_memory(std::string content, std::string weights);
  /// The same, with these bytes for its .bin.
  Source with_weights(std::string weights) const;
  Source with_weights_file(const std::string& weights) const;

  const std::string& path() const { return path_; }
  /// Every reading is of the files as the first found them, or else is refused.
  Model read(const ReadOptions& options);
  /// The content of the model's own file.
  std::string text() const;

 private:
  std::string path_;
  SteadyReading::Files files_;
};

}  // namespace brink::compat
