// Many f32 files were trained in 16 bits, and exporters write tied weights out twice. This runs after simplification,
// which would widen again each weight that it scales. Convolutions are left alone: their fastest kernels read floats.
#include "transform/weights/exact_weights.h"

#include <algorithm>
#include <cstring>

#include "graph/copier.h"
#include "graph/operators/control_flow.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "transform/weights/exact_halves.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

/// With less, f32 weights stay in the cache, from which a few rows read them faster than they decode narrow ones.
constexpr int64_t kLeastModelBytes = int64_t{16} << 20;

/// The large f32 constants that are read only where they can be narrow.
ValueIds narrowable_constants(const Graph& graph) {
  std::vector<std::int32_t> other_uses = count_uses(graph);
  ValueIds found;
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ops::Conv>() || node.op.is<ops::ConvTranspose>()) continue;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ValueId value = node.inputs[input];
      const Tensor* constant = value && reads_as_weights(node, input) ? graph.constant(value) : nullptr;
      if (constant == nullptr || constant->type() != ElementType::f32 || constant->size() < kLeastNarrowElements)
        continue;
      if (--other_uses[value.index] == 0) found.push_back(value);
    }
  }
  return found;
}

/// By their elements, since bodies share weights.
void find_narrowable(const Graph& graph, std::map<const std::byte*, int64_t>& sizes) {
  for (const ValueId value : narrowable_constants(graph))
    sizes[graph.constant(value)->data()] = static_cast<int64_t>(graph.constant(value)->size_bytes());
  for (const Node& node : graph.nodes()) {
    for (const Graph* body : ops::bodies_of(node.op)) find_narrowable(*body, sizes);
  }
}

/// A large matrix of floats as it is stored; nothing for any other value.
Tensor stored_matrix(const Graph& graph, ValueId value) {
  const auto encoded = encoded_value(graph, value);
  const Tensor* stored = encoded ? &encoded->stored : graph.constant(value);
  const bool is_one =
      stored != nullptr && is_float(stored->type()) && stored->rank() == 2 && stored->size() >= kLeastNarrowElements;
  return is_one ? *stored : Tensor();
}

template <size_t kBytes>
bool has_transposed_elements(const std::byte* a, const std::byte* b, int64_t rows, int64_t columns) {
  // So many rows of `a` at a time that whole cache lines of `b` are read.
  constexpr int64_t kRows = 32;
  for (int64_t first = 0; first < rows; first += kRows) {
    const int64_t end = std::min(rows, first + kRows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < end; ++row) {
        if (std::memcmp(a + (row * columns + column) * kBytes, b + (column * rows + row) * kBytes, kBytes) != 0)
          return false;
      }
    }
  }
  return true;
}

bool are_transposes(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape()[0] != b.shape()[1] || a.shape()[1] != b.shape()[0]) return false;
  const size_t bytes = size_of(a.type());
  return bytes <= 4 && (bytes == 4 ? has_transposed_elements<4>
                                   : has_transposed_elements<2>)(a.data(), b.data(), a.shape()[0], a.shape()[1]);
}

/// By a MatMul: the table that its weights are the transpose of.
std::map<const Node*, ValueId> transposed_tables(const Graph& graph) {
  ValueIds tables;
  for (const Node& node : graph.nodes()) {
    const auto* gather = node.op.as<ops::Gather>();
    if (gather == nullptr || !stored_matrix(graph, node.inputs[0]) || gather->axis.in(2) != 0) continue;
    if (std::ranges::count(tables, node.inputs[0]) == 0) tables.push_back(node.inputs[0]);
  }
  std::map<const Node*, ValueId> found;
  for (const Node& node : graph.nodes()) {
    const auto* product = tables.empty() ? nullptr : node.op.as<ops::MatMul>();
    const Tensor weights =
        product != nullptr && !product->transpose_b ? stored_matrix(graph, node.inputs[1]) : Tensor();
    const auto table = std::ranges::find_if(tables, [&](ValueId value) {
      return weights && graph.element(value) == graph.element(node.inputs[1]) &&
             are_transposes(stored_matrix(graph, value), weights);
    });
    if (table != tables.end()) found[&node] = *table;
  }
  return found;
}

class ExactWeights {
 public:
  explicit ExactWeights(bool narrows) : narrows_(narrows) {}

  /// Nothing if it would be the same. Otherwise the constants that are replaced have been taken out of `graph`.
  std::optional<Graph> changed(Graph& graph) {
    const std::map<const Node*, ValueId> tables = transposed_tables(graph);
    const std::map<ValueId, Tensor> narrow = take_narrow(graph, tables);
    const std::map<const Node*, Op> holders = with_changed_bodies(graph);
    if (tables.empty() && narrow.empty() && holders.empty()) return std::nullopt;

    Graph result;
    Copier copier(graph, result);
    copier.copy_sources();
    for (const auto& [value, stored] : narrow) copier.bind(value, emit_encoded(result, {stored}));
    for (const Node& node : graph.nodes()) {
      Op op = holders.contains(&node) ? holders.at(&node) : node.op;
      ValueIds inputs = node.inputs;
      if (const auto table = tables.find(&node); table != tables.end()) {
        op = ops::MatMul{true, op.as<ops::MatMul>()->rounding_block};
        inputs[1] = table->second;
      }
      // A table's DecodeWeights may come after the product that now reads it.
      if (tables.contains(&node) && is_encoded(graph, inputs[1]) && !copier.is_bound(inputs[1]))
        copier.copy(*graph.producer(inputs[1]));
      if (!node.outputs.empty() && copier.is_bound(node.outputs[0])) continue;
      const Node& copy = result.add_node(std::move(op), copier(inputs), node.origins);
      for (size_t i = 0; i < node.outputs.size(); ++i) copier.bind(node.outputs[i], copy.outputs[i]);
    }
    copier.copy_sinks();
    const bool leaves_decoders =
        std::ranges::any_of(tables, [&](const auto& entry) { return is_encoded(graph, entry.first->inputs[1]); });
    return leaves_decoders ? without_dead_code(result) : std::move(result);
  }

 private:
  std::map<ValueId, Tensor> take_narrow(Graph& graph, const std::map<const Node*, ValueId>& tables) {
    std::vector<std::int32_t> uses = count_uses(graph);
    for (const auto& [product, table] : tables) {
      if (--uses[product->inputs[1].index] == 0 && !is_encoded(graph, product->inputs[1]))
        graph.release_constant(product->inputs[1]);
    }
    std::map<ValueId, Tensor> narrow;
    for (const ValueId value : narrows_ ? narrowable_constants(graph) : ValueIds()) {
      Tensor floats = *graph.constant(value);
      const Ints shape = floats.shape();
      const auto [known, is_new] = narrowed_.try_emplace({floats.data(), floats.size()});
      const auto type = is_new ? exact_half_type(floats) : std::nullopt;
      if (!type && !known->second) continue;
      graph.release_constant(value);
      if (type) known->second = in_halves(std::move(floats), *type);
      narrow[value] = known->second.reshaped(shape);
    }
    return narrow;
  }

  std::map<const Node*, Op> with_changed_bodies(const Graph& graph) {
    std::map<const Node*, Op> holders;
    for (const Node& node : graph.nodes()) {
      Bodies bodies = node.op.bodies();
      for (auto& body : bodies) {
        Graph own = *body;
        if (auto result = changed(own)) body = std::make_shared<const Graph>(*std::move(result));
      }
      if (bodies != node.op.bodies()) holders.emplace(&node, node.op.with_bodies(bodies));
    }
    return holders;
  }

  bool narrows_;
  /// By the elements of the constants that have been looked at. Nothing for one that is not exact.
  std::map<std::pair<const std::byte*, int64_t>, Tensor> narrowed_;
};

}  // namespace

Graph with_exact_weights(Graph graph) {
  std::map<const std::byte*, int64_t> sizes;
  find_narrowable(graph, sizes);
  int64_t total = 0;
  for (const auto& [data, bytes] : sizes) total += bytes;
  std::optional<Graph> result = ExactWeights(total >= kLeastModelBytes).changed(graph);
  return result ? *std::move(result) : std::move(graph);
}

}  // namespace brink
