#pragma once

#include <functional>

#include "offload/framework_process.h"
#include "offload/selection.h"

namespace brink::offload {

/// What offloading knows while one file is read.
///
/// Whether brink can run a node shows only once the types of its inputs are known, and those may come from a piece. So
/// the file is read again, with more nodes chosen each time, until that finds no more.
class Session final : public formats::Offloader {
 public:
  explicit Session(const OffloadOptions& options) : options_(options), selection_(options.nodes) {}

  /// `read_once` reads the file with this session in its options.
  Graph read(const std::function<Graph()>& read_once);

  void meet(const Origins& nodes) override { selection_.meet(nodes); }
  bool chooses(const Origin& node) override { return selection_.chooses(node); }
  bool is_forced(const Origin& node, bool is_in_body) const override;
  void force(const Origin& node) override;
  Made make(const Framework& framework, const Excerpt& excerpt, std::span<const TensorType> inputs,
            const Origins& nodes) override;
  ops::Custom revive(std::shared_ptr<const ops::SourceOperator> stored) override;

 private:
  using Key = std::pair<std::string, std::string>;

  struct Cut {
    Tensor model;
    std::vector<std::string> foreign_inputs;
    std::vector<std::string> foreign_outputs;
    std::shared_ptr<const ops::HostKernel> kernel = {};
  };

  const std::shared_ptr<FrameworkProcess>& process_of(const Framework& framework);
  void force_unsupported(const Graph& graph);

  OffloadOptions options_;
  Selection selection_;
  std::map<const Framework*, std::shared_ptr<FrameworkProcess>> processes_;
  /// By name and operator.
  std::set<Key> forced_;
  std::set<Key> forced_in_bodies_;
  bool has_grown_ = false;
  bool has_stored_pieces_ = false;
  /// By description and input types, since most pieces are the same in each reading.
  std::map<Key, Cut> cuts_;
};

}  // namespace brink::offload
