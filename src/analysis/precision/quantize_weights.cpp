// Weights alone, in forms that ONNX Runtime runs from their integers too: a DequantizeLinear down the rows before a
// MatMul, and for a table a Gather of bytes that are scaled afterwards. ONNX has no Gather of 4 bits.
#include "brink/quantize_weights.h"

#include <algorithm>
#include <bit>

#include "api/in_file.h"
#include "api/model_access.h"
#include "api/placement/device_choice.h"
#include "api/unsupported.h"
#include "base/errors.h"
#include "base/wildcard.h"
#include "graph/operators/build.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/nibbles.h"
#include "graph/rewrite.h"
#include "ops/core/elements.h"
#include "ops/indexing/gather.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/integer/integer.h"
#include "transform/quantize/block_rounding.h"
#include "transform/simplify/simplify.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

using quantizer::RoundedBlocks;

constexpr int kKeepsFloats = 32;

void check_options(const QuantizeWeightsOptions& options) {
  if (options.bits != 4 && options.bits != 8) throw InvalidArgument("weights get 4 or 8 bits, not {}", options.bits);
  const int block = options.block_size;
  if (block < 16 || block > quantizer::kLongestBlock || !std::has_single_bit(static_cast<unsigned>(block)))
    throw InvalidArgument("the block size must be 16, 32, 64, 128 or 256, not {}", block);
  for (const auto& [name, bits] : options.layer_bits) {
    if (bits != 4 && bits != 8 && bits != kKeepsFloats)
      throw InvalidArgument("layer '{}' can have weights of 4 or 8 bits, or 32 for float, but not {}", name, bits);
  }
}

/// A layer's large float weights, and the input that they are.
struct FloatWeights {
  Tensor tensor;
  size_t input = 0;
};

std::vector<FloatWeights> float_weights_of(const Graph& graph, const Node& node) {
  std::vector<FloatWeights> found;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const Tensor* tensor =
        node.inputs[input] && reads_as_weights(node, input) ? graph.constant(node.inputs[input]) : nullptr;
    if (tensor != nullptr && is_float(tensor->type()) && tensor->size() >= kLeastNarrowElements)
      found.push_back({*tensor, input});
  }
  return found;
}

void for_each_layer(const Graph& graph, const std::function<void(const Node&, const Tensor&)>& visit) {
  for (const Node& node : graph.nodes()) {
    for (const FloatWeights& weights : float_weights_of(graph, node)) visit(node, weights.tensor);
    for (const Graph* body : ops::bodies_of(node.op)) for_each_layer(*body, visit);
  }
}

bool goes_by(const Node& node, const std::string& pattern) {
  return std::ranges::any_of(node.origins,
                             [&](const Origin& origin) { return matches_wildcard(pattern, origin.name); });
}

class WeightRounder {
 public:
  WeightRounder(const Graph& graph, const QuantizeWeightsOptions& options)
      : options_(&options), pool_(options.threads > 0 ? options.threads : usable_cores()) {
    std::map<std::string, int> unmatched = options.layer_bits;
    std::vector<std::string> names;
    for_each_layer(graph, [&](const Node& node, const Tensor& weights) {
      elements_ += weights.size();
      names.push_back(main_origin(node).name);
      std::erase_if(unmatched, [&](const auto& entry) { return goes_by(node, entry.first); });
    });
    if (unmatched.empty()) return;
    throw InvalidArgument("no layer with large weights is called '{}'{}", unmatched.begin()->first,
                          names.empty() ? "" : format("\n  hint: there are {}", quoted_list(names, 4)));
  }

  Graph rounded(Graph graph) {
    std::map<const RoundedBlocks*, ValueIds> emitted;
    const Rule rules[] = {[&](Patch& patch) {
      const Node& node = patch.node();
      if (node.op.bodies().empty()) return round_layer(patch, emitted);
      return patch.emit_all(ops::transform_bodies(node.op, [&](const Graph& body) { return rounded(body); }),
                            node.inputs);
    }};
    return rewrite(std::move(graph), rules, {.fold_constants = false, .most_rounds = 1});
  }

  std::vector<LayerWeights> layers;
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;

 private:
  /// How a layer's weights are rounded. A product's get their terms down the rows.
  enum class Form : std::uint8_t { kept, matrix, transposed_matrix, table };

  int bits_for(const Node& node) const {
    int bits = options_->bits;
    std::pair<bool, size_t> best;
    for (const auto& [pattern, own] : options_->layer_bits) {
      const std::pair rank(pattern.find('*') == std::string::npos, pattern.size());
      if (rank >= best && goes_by(node, pattern)) std::tie(best, bits) = std::pair(rank, own);
    }
    return bits;
  }

  static Form form_of(const Patch& patch, const Tensor& weights, int bits, std::string& note) {
    const auto* product = patch.node().op.as<ops::MatMul>();
    const auto* gather = patch.node().op.as<ops::Gather>();
    if (bits == kKeepsFloats) {
      note = "as asked";
    } else if (weights.type() == ElementType::f64) {
      note = "they are f64";
    } else if (weights.rank() != 2 || (product == nullptr && (gather == nullptr || gather->axis.in(2) != 0))) {
      note = "only the matrices of products and tables of rows are rounded";
    } else if (gather != nullptr && weights.shape()[1] < 16) {
      note = "its rows are too short to share a scale";
    } else {
      return gather != nullptr ? Form::table : product->transpose_b ? Form::transposed_matrix : Form::matrix;
    }
    return Form::kept;
  }

  /// Weights that several layers read are rounded, and counted, once. Null if they stay.
  const RoundedBlocks* round_once(const Tensor& weights, Form form, int bits) {
    const auto [entry, is_new] = known_.try_emplace({weights.data(), weights.shape(), form, bits});
    auto& [source, blocks] = entry->second;
    if (!is_new) return blocks ? &*blocks : nullptr;
    source = weights;
    if (form != Form::kept) {
      const bool is_table = form == Form::table;
      blocks = quantizer::round_in_blocks(form == Form::transposed_matrix ? ops::transposed(weights, {1, 0}) : weights,
                                          is_table ? 1 : 0,
                                          {bits, options_->block_size, options_->symmetric || is_table}, pool_);
    }
    bytes_before += static_cast<int64_t>(weights.size_bytes());
    bytes_after += !blocks ? static_cast<int64_t>(weights.size_bytes())
                           : (weights.size() + blocks->zero_points.size()) * bits / 8 +
                                 static_cast<int64_t>(blocks->scales.size_bytes());
    return blocks ? &*blocks : nullptr;
  }

  ValueId dequantized_matrix(Patch& patch, const RoundedBlocks& blocks, int bits) const {
    const ops::StoredLevels levels = bits == 4 ? ops::in_nibbles(blocks.levels) : ops::StoredLevels{blocks.levels};
    return patch.emit(ops::DequantizeLinear{0, options_->block_size},
                      {ops::emit_levels(patch, levels), patch.constant(blocks.scales),
                       blocks.zero_points ? patch.constant(blocks.zero_points) : ValueId{}});
  }

  /// The integers and the scales of a table, with an axis for the blocks. The last block is padded.
  ValueIds table_parts(Patch& patch, const RoundedBlocks& blocks) const {
    const Ints counts = blocks.scales.shape();
    Ints columns = first_integers(blocks.levels.shape()[1]);
    columns.resize(counts[1] * options_->block_size, -1);
    const Tensor padded = ops::take_along(blocks.levels, 1, columns);
    return {patch.constant(padded.reshaped({counts[0], counts[1], options_->block_size})),
            patch.constant(blocks.scales.reshaped({counts[0], counts[1], 1}))};
  }

  static ValueId looked_up(Patch& patch, const ValueIds& parts, int64_t length) {
    const ValueId indices = patch.input(1);
    const ValueId scales = ops::gather(patch, parts[1], indices);
    const ValueId levels = ops::cast(patch, ops::gather(patch, parts[0], indices), patch.element(scales));
    const int64_t padded = (patch.shape(parts[0])[1] * patch.shape(parts[0])[2]).value();
    const ValueId sizes = ops::concat(patch, {ops::shape_of(patch, indices), ops::integers(patch, {padded})}, 0);
    const ValueId rows = ops::reshape(patch, ops::mul(patch, levels, scales), sizes);
    return padded == length ? rows : ops::slice(patch, rows, -1, 0, length);
  }

  ValueIds round_layer(Patch& patch, std::map<const RoundedBlocks*, ValueIds>& emitted) {
    for (const auto& [weights, input] : float_weights_of(patch.graph(), patch.node())) {
      const Origin origin = main_origin(patch.node());
      LayerWeights& layer = layers.emplace_back(LayerWeights{origin.name, origin.op, weights.shape()});
      const int asked = bits_for(patch.node());
      const Form form = form_of(patch, weights, asked, layer.note);
      const int bits = form == Form::table ? 8 : asked;
      const RoundedBlocks* blocks = round_once(weights, form, bits);
      done_ += weights.size();
      if (options_->progress) options_->progress(static_cast<double>(done_) / static_cast<double>(elements_));
      if (blocks == nullptr) {
        if (form != Form::kept) layer.note = "some are infinite or NaN";
        continue;
      }
      layer.bits = bits;
      layer.snr_db = blocks->snr_db;
      if (bits != asked) layer.note = "a table has 8 bits";
      ValueIds& parts = emitted[blocks];
      if (form == Form::table) {
        if (parts.empty()) parts = table_parts(patch, *blocks);
        return {looked_up(patch, parts, weights.shape()[1])};
      }
      if (parts.empty()) parts = {dequantized_matrix(patch, *blocks, bits)};
      return {patch.emit(ops::MatMul{}, {patch.input(0), parts[0]})};
    }
    return {};
  }

  const QuantizeWeightsOptions* options_;
  ThreadPool pool_;
  int64_t elements_ = 0;
  int64_t done_ = 0;
  /// Each holds its source, so that no other takes its address.
  std::map<std::tuple<const std::byte*, std::vector<int64_t>, Form, int>,
           std::pair<Tensor, std::optional<RoundedBlocks>>>
      known_;
};

QuantizeWeightsResult with_rounded_weights(const Model& model, const QuantizeWeightsOptions& options) {
  refuse_unsupported(model);
  // As save() would, so that no scale is left to fold into the weights.
  Graph graph = simplify(expand_quantized(ModelAccess::graph(model)), {.portable = true});
  WeightRounder rounder(graph, options);
  graph = rounder.rounded(std::move(graph));
  if (std::ranges::none_of(rounder.layers, [](const LayerWeights& layer) { return layer.bits.has_value(); })) {
    throw Unsupported(
        "no weights can be rounded: that takes a matrix product or an embedding table with {} floats or more\n"
        "  hint: convolutions are quantised together with their activations, from samples of the input",
        kLeastNarrowElements);
  }
  return {ModelAccess::with_graph(model, std::move(graph)), std::move(rounder.layers), rounder.bytes_before,
          rounder.bytes_after};
}

}  // namespace

QuantizeWeightsResult quantize_weights(const Model& model, const QuantizeWeightsOptions& options) {
  check_options(options);
  [[maybe_unused]] const DeviceChoice checks_threads("CPU", {.threads = options.threads});
  return in_file(ModelAccess::path(model), [&] { return with_rounded_weights(model, options); });
}

}  // namespace brink
