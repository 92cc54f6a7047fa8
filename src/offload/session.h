#pragma once

#include <functional>

#include "formats/common/offload/offload_node.h"
#include "offload/selection.h"

namespace brink::offload {

/// What offloading knows while one file is read.
///
/// Whether brink can run a node shows only once the types of its inputs are known, and those may come from a piece. So
/// the file is read again, with more nodes chosen each time, until that finds no more.
class Session {
 public:
  explicit Session(const OffloadOptions& options) : options_(options), selection_(options.nodes) {}

  /// `read_once` reads the file with this session in its options.
  Graph read(const std::function<Graph()>& read_once);

  Selection& selection() { return selection_; }
  /// Whether an earlier reading found that the node has to be offloaded.
  bool is_forced(const Origin& node, bool is_in_body) const;
  /// Chooses the node from the next reading on, and makes sure that there is one.
  void force(const Origin& node);

  /// How often a body has had a node that could not be offloaded alone. The node that holds the body goes instead.
  size_t failures_in_bodies() const { return failures_in_bodies_; }
  void count_failure_in_body() { ++failures_in_bodies_; }

  struct Made {
    /// Of use only if no input or output is foreign; see CutModel.
    ops::Custom op;
    std::vector<std::string> foreign_inputs;
    std::vector<std::string> foreign_outputs;
  };
  Made make(const Framework& framework, const Excerpt& excerpt, std::span<const TensorType> inputs,
            const Origins& nodes);
  /// A piece that a converted model holds.
  ops::Custom revive(std::shared_ptr<const ops::SourceOperator> stored);

 private:
  using Key = std::pair<std::string, std::string>;

  struct Cut {
    Tensor model;
    std::vector<std::string> foreign_inputs;
    std::vector<std::string> foreign_outputs;
    std::shared_ptr<const ops::HostKernel> kernel = {};
  };

  const std::shared_ptr<Worker>& worker(const Framework& framework);
  void force_unsupported(const Graph& graph);

  OffloadOptions options_;
  Selection selection_;
  std::map<const Framework*, std::shared_ptr<Worker>> workers_;
  /// By name and operator.
  std::set<Key> forced_;
  std::set<Key> forced_in_bodies_;
  bool has_grown_ = false;
  bool has_stored_pieces_ = false;
  size_t failures_in_bodies_ = 0;
  /// By description and input types, since most pieces are the same in each reading.
  std::map<Key, Cut> cuts_;
};

}  // namespace brink::offload
