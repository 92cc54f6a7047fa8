#pragma once

#include <memory>

#include "brink/stream_info.h"
#include "data/long_tensors.h"

namespace brink::cli {

/// Joins what a Runner gives into the outputs of the whole sequence. All but the latest part of each waits in a scratch
/// file.
class Recording {
 public:
  /// The scratch files lie beside `target`, if there is one.
  Recording(std::vector<StreamPort> ports, bool has_steps, std::string target = {});

  void add(std::span<const Tensor> tensors);
  /// Whether every output has something to show.
  bool has_results() const;
  /// Of an answer so far, only the last.
  std::vector<LongOutput> result() const;

 private:
  class Track;

  std::vector<StreamPort> ports_;
  bool has_steps_;
  std::string target_;
  /// By output, for those that have frames.
  std::vector<std::shared_ptr<Track>> tracks_;
  /// By output, for the others.
  std::vector<Tensor> latest_;
};

}  // namespace brink::cli
