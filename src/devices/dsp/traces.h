#pragma once

#include <mutex>

#include "compile/device.h"

namespace brink::dsp {

/// Writes each layer's result to files that are named as TIDL's are. Each inference replaces the last one's.
class Traces {
 public:
  /// Without a folder they go to the temporary one.
  Traces(const std::optional<std::string>& artifacts_folder, bool with_floats);

  const std::string& folder() const { return folder_; }
  const std::string& index_path() const { return index_path_; }

  /// Numbers the program's layers, and brings the index up to date. Returns each probe's number; none for one that is
  /// no layer's integer result.
  std::vector<std::optional<size_t>> add(std::span<const Probe> probes);
  void write(size_t number, const Probe& probe, const Tensor& value);

 private:
  std::string folder_;
  std::string index_path_;
  bool with_floats_;
  std::mutex mutex_;
  /// The tensors' names, by number.
  std::vector<std::string> names_;
};

}  // namespace brink::dsp
