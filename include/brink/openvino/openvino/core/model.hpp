#pragma once

#include <filesystem>
#include <utility>

#include "openvino/core/node.hpp"

namespace brink::compat {
class Network;
}

namespace ov {

/// From Core::read_model(). It changes in place, and a change that is refused leaves it as it was.
class Model {
 public:
  explicit Model(::brink::compat::Network network);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();
  std::shared_ptr<Model> clone() const;

  const std::string& get_friendly_name() const;
  const std::string& get_name() const { return get_friendly_name(); }
  void set_friendly_name(const std::string& name);

  const ParameterVector& get_parameters() const;
  const ResultVector& get_results() const;
  std::size_t get_output_size() const { return get_results().size(); }
  bool is_dynamic() const;

  OutputVector inputs() { return {get_parameters().begin(), get_parameters().end()}; }
  OutputVector outputs() { return {get_results().begin(), get_results().end()}; }
  std::vector<Output<const Node>> inputs() const { return {get_parameters().begin(), get_parameters().end()}; }
  std::vector<Output<const Node>> outputs() const { return {get_results().begin(), get_results().end()}; }
  /// The only one, or one by position or by name.
  Output<const Node> input() const;
  Output<const Node> input(std::size_t index) const;
  Output<const Node> input(const std::string& name) const;
  Output<const Node> output() const;
  Output<const Node> output(std::size_t index) const;
  Output<const Node> output(const std::string& name) const;
  Output<Node> input() { return std::as_const(*this).input().get_node_shared_ptr(); }
  Output<Node> input(std::size_t index) { return std::as_const(*this).input(index).get_node_shared_ptr(); }
  Output<Node> input(const std::string& name) { return std::as_const(*this).input(name).get_node_shared_ptr(); }
  Output<Node> output() { return std::as_const(*this).output().get_node_shared_ptr(); }
  Output<Node> output(std::size_t index) { return std::as_const(*this).output(index).get_node_shared_ptr(); }
  Output<Node> output(const std::string& name) { return std::as_const(*this).output(name).get_node_shared_ptr(); }
  const Shape& get_output_shape(std::size_t index) const { return output(index).get_shape(); }
  const PartialShape& get_output_partial_shape(std::size_t index) const { return output(index).get_partial_shape(); }
  const element::Type& get_output_element_type(std::size_t index) const { return output(index).get_element_type(); }

  void reshape(const PartialShape& shape);
  void reshape(const std::map<std::size_t, PartialShape>& shapes);
  void reshape(const std::map<std::string, PartialShape>& shapes);
  void reshape(const std::map<Output<Node>, PartialShape>& shapes);
  Output<Node> add_output(const std::string& tensor_name);
  Output<Node> add_output(const std::string& node_name, std::size_t port);

  NodeVector get_ordered_ops() const;
  NodeVector get_ops() const { return get_ordered_ops(); }

  /// The model's metadata, by the names of its groups and of the entry.
  template <class... Names>
  bool has_rt_info(const Names&... path) const {
    return has_metadata({path...});
  }
  template <class T, class... Names>
  T get_rt_info(const Names&... path) const {
    return metadata({path...}).template as<T>();
  }

 private:
  friend ::brink::compat::Network& network_of(const Model& model) { return *model.network_; }
  bool has_metadata(std::initializer_list<std::string> path) const;
  Any metadata(std::initializer_list<std::string> path) const;

  std::unique_ptr<::brink::compat::Network> network_;
};

/// The batch axis is the first, unless a layout names another.
Dimension get_batch(const std::shared_ptr<const Model>& model);
void set_batch(const std::shared_ptr<Model>& model, Dimension size);

void save_model(const std::shared_ptr<const Model>& model, const std::filesystem::path& path,
                bool compress_to_fp16 = true);
void serialize(const std::shared_ptr<const Model>& model, const std::filesystem::path& xml_path,
               const std::filesystem::path& bin_path = {});

}  // namespace ov
