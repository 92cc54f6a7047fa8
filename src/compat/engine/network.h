#pragma once

#include <functional>

#include "compat/engine/ports.h"
#include "compat/engine/source.h"

namespace brink::compat {

/// By name. Copies have nodes of their own.
struct NodeTable : std::map<std::string, std::shared_ptr<ov::Node>> {
  NodeTable() = default;
  NodeTable(const NodeTable& other);
  NodeTable& operator=(const NodeTable&) = delete;
};

/// A model that changes in place. brink's models never change, and take outputs and extensions only when they are read.
/// So this keeps what was done to the model since, and does it all again when it has to. A change that is refused
/// leaves it as it was.
class Network {
 public:
  using Change = std::function<Model(const Model&)>;
  using Shapes = std::map<std::string, std::vector<int64_t>>;

  Network(Source source, Additions additions);

  const Model& model() const { return *model_; }
  const Source& source() const { return source_; }
  const PortLists& ports() const { return ports_; }
  /// 0 for another format.
  int ir_version() const { return ir_version_; }

  /// `change` is kept, so it must own what it needs.
  void change(Change change);
  /// By brink's names of the inputs.
  void reshape(Shapes shapes);
  void set_batch(const ov::Dimension& size);
  /// Returns its position.
  size_t add_output(const std::string& tensor);
  void extend(const Additions& additions);
  /// The same model, with other weights.
  void replace_source(Source source);

  ov::NodeVector nodes();
  /// What the program has written into the nodes.
  std::map<std::string, std::string> affinity() const;
  void save(const std::string& path, bool compress_to_fp16) const;
  /// For a network that is not needed any more, so that compiling can free the weights.
  Model release() &&;

  std::string name;

 private:
  void redo(const Model& as_read, std::vector<Change> changes);
  void adopt(Model model);

  Source source_;
  Additions additions_;
  /// Empty for the file's own.
  std::vector<std::string> outputs_;
  std::optional<Model> as_read_;
  std::vector<Change> changes_;
  /// Those of the last change, if that is a reshape.
  std::optional<Shapes> last_shapes_;
  std::optional<Model> model_;
  PortLists ports_;
  NodeTable nodes_;
  int ir_version_ = 0;
};

/// The first, unless the port's layout has another.
size_t batch_axis(const PortNode& port);
/// Throws if the weights are to go anywhere but beside the model.
void require_weights_beside(const std::string& path, const std::string& weights);

}  // namespace brink::compat
