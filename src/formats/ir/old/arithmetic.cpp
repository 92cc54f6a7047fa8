#include <algorithm>

#include "formats/ir/old/layer_reader.h"
#include "formats/ir/old/upgrade.h"
#include "formats/ir/read/translator.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/softmax.h"

// Activations, products, normalisations and reductions.
namespace brink::formats::ir::old {
namespace {

using namespace ops;
using U = Unary::Function;
using B = Binary::Function;
using R = Reduce::Function;

ValueId floats(NodeReader& n, size_t input = 0) { return cast(n.b, n[input], ElementType::f32); }
ValueId truths(NodeReader& n, size_t input = 0) { return cast(n.b, n[input], ElementType::boolean); }

/// Those without parameters. Each is a type of layer, and a type of Activation.
constexpr Spelling<U> kFunctions[] = {{"abs", U::abs},
                                      {"acos", U::acos},
                                      {"acosh", U::acosh},
                                      {"asin", U::asin},
                                      {"asinh", U::asinh},
                                      {"atan", U::atan},
                                      {"atanh", U::atanh},
                                      {"ceil", U::ceil},
                                      {"ceiling", U::ceil},
                                      {"cos", U::cos},
                                      {"cosh", U::cosh},
                                      {"erf", U::erf},
                                      {"exp", U::exp},
                                      {"floor", U::floor},
                                      {"gelu", U::gelu},
                                      {"log", U::log},
                                      {"logistic", U::sigmoid},
                                      {"neg", U::neg},
                                      {"reciprocal", U::reciprocal},
                                      {"sigmoid", U::sigmoid},
                                      {"sign", U::sign},
                                      {"sin", U::sin},
                                      {"sinh", U::sinh},
                                      {"softplus", U::softplus},
                                      {"softsign", U::softsign},
                                      {"sqrt", U::sqrt},
                                      {"tan", U::tan},
                                      {"tanh", U::tanh}};
constexpr std::string_view kOtherActivations[] = {"clamp", "elu",  "hardsigmoid", "not",
                                                  "prelu", "relu", "relu6",       "selu"};

ValueId activation(NodeReader& n) {
  Builder& b = n.b;
  const std::string type = n.layer.is("Activation") ? n.data.word("type") : lower_case(n.layer.type);
  const auto unless_zero = [&](std::string_view name, float usual) {
    return n.data.real(name, 0) != 0 ? n.data.real(name) : usual;
  };
  if (type == "not") return unary(b, U::logical_not, truths(n));
  const ValueId x = floats(n);
  if (type == "clamp") return unary(b, U::clip, x, n.data.real("min"), n.data.real("max"));
  if (type == "elu") return unary(b, U::elu, x, n.data.real("alpha", 1));
  if (type == "hardsigmoid") return unary(b, U::hard_sigmoid, x, unless_zero("alpha", 0.2F), unless_zero("beta", 0.5F));
  if (type == "prelu") return read_as(n, "PReLU", {x, channel_blob(n, "weights")})[0];
  if (type == "relu6") return unary(b, U::clip, x, 0, n.data.real("n", 6));
  if (type == "selu") return unary(b, U::selu, x, unless_zero("alpha", 1.67326F), unless_zero("gamma", 1.0507F));
  if (type != "relu") return unary(b, Attributes{{"type", type}}.choice("type", kFunctions), x);
  const float slope = n.data.real("negative_slope", 0);
  return slope == 0 ? unary(b, U::relu, x) : unary(b, U::leaky_relu, x, slope);
}

/// (scale * x + shift) ^ power
ValueId power(NodeReader& n) {
  Builder& b = n.b;
  ValueId x = scaled(b, floats(n), n.data.real("scale"));
  if (const float shift = n.data.real("shift"); shift != 0) x = add(b, x, scalar_like(b, x, shift));
  const float exponent = n.data.real("power");
  return exponent == 1 ? x : binary(b, B::pow, x, scalar_like(b, x, exponent));
}

ValueId eltwise(NodeReader& n) {
  // The layers of version 10 that do the same.
  constexpr Spelling<std::string_view> kOperations[] = {{"sum", "Add"},
                                                        {"mean", "Add"},
                                                        {"sub", "Subtract"},
                                                        {"mul", "Multiply"},
                                                        {"prod", "Multiply"},
                                                        {"div", "Divide"},
                                                        {"max", "Maximum"},
                                                        {"min", "Minimum"},
                                                        {"pow", "Power"},
                                                        {"floor_mod", "FloorMod"},
                                                        {"squared_diff", "SquaredDifference"},
                                                        {"equal", "Equal"},
                                                        {"not_equal", "NotEqual"},
                                                        {"less", "Less"},
                                                        {"less_equal", "LessEqual"},
                                                        {"greater", "Greater"},
                                                        {"greater_equal", "GreaterEqual"},
                                                        {"logical_and", "LogicalAnd"},
                                                        {"logical_or", "LogicalOr"},
                                                        {"logical_xor", "LogicalXor"}};
  Builder& b = n.b;
  const std::string operation = n.data.word("operation", "sum");
  const std::string_view type = n.data.choice("operation", kOperations, "sum");
  const std::vector<float> factors = n.data.reals("coeff");
  if (!factors.empty() && (operation != "sum" || factors.size() != n.inputs.size())) n.data.refuse("coeff");
  const bool has_floats = std::ranges::any_of(n.inputs, [&](ValueId x) { return is_float(b.element(x)); });
  ElementType element = has_floats || !factors.empty() || operation == "mean" ? ElementType::f32 : b.element(n[0]);
  if (operation.starts_with("logical")) element = ElementType::boolean;
  const auto operand = [&](size_t i) { return scaled(b, cast(b, n[i], element), factors.empty() ? 1 : factors.at(i)); };

  if (!n.has(1)) throw InvalidModel("input 1 is missing");
  ValueId y = operand(0);
  for (size_t i = 1; n.has(i); ++i)
    y = read_as(n, type, {cast(b, y, element), operand(i)}, {{"m_pythondiv", false}})[0];
  return operation == "mean" ? div(b, y, scalar_like(b, y, static_cast<double>(n.inputs.size()))) : y;
}

ValueId scale_shift(NodeReader& n) {
  const bool shifts = find_blob(n.layer, "biases") != nullptr;
  ValueId x = floats(n);
  if (!shifts || find_blob(n.layer, "weights") != nullptr) x = mul(n.b, x, channel_blob(n, "weights"));
  return shifts ? add(n.b, x, channel_blob(n, "biases")) : x;
}

/// There is a number for each channel, or an image. Three axes have no batch.
ValueId subtract_mean(NodeReader& n) {
  Builder& b = n.b;
  Ints sizes = input_sizes(n);
  if (sizes.size() < 2) throw InvalidModel("its input {} has no channels", sizes);
  if (sizes.size() != 3) sizes.erase(sizes.begin());
  const int64_t channels = std::exchange(sizes[0], 1);
  const std::vector<float> values = n.data.reals("values");
  if (std::ssize(values) + std::ssize(n.layer.blobs) != channels || (!values.empty() && !n.layer.blobs.empty()))
    throw InvalidModel("{} channels have {} mean values and {} mean images", channels, values.size(),
                       n.layer.blobs.size());
  if (!values.empty()) {
    sizes = Ints(sizes.size(), 1);
    sizes[0] = channels;
    return sub(b, n[0],
               b.constant(from_reals(ElementType::f32, sizes, std::vector<double>(values.begin(), values.end()))));
  }
  ValueIds planes;
  for (const Layer& plane : n.layer.blobs) planes.push_back(read_blob(b, n.network.weights(), plane, sizes));
  return sub(b, n[0], concat(b, planes, 0));
}

/// All axes after the batch are the features, unless the output keeps some of them.
ValueId fully_connected(NodeReader& n) {
  Builder& b = n.b;
  const Ints from = input_sizes(n);
  if (from.size() < 2) throw InvalidModel("its input {} has no batch", from);
  const bool is_flat = from.size() == 2 || (from.size() == 3 && output_sizes(n).size() == 3);
  const int64_t features = is_flat ? from.back() : product(std::span(from).subspan(1));
  const int64_t count = n.data.integer("out-size");
  const ValueId x = is_flat ? n[0] : b.emit(Flatten{1}, {n[0]});
  const ValueId y = b.emit(MatMul{true}, {x, layer_weights(n, {count, features})});
  const ValueId biases = layer_biases(n, count);
  return biases ? add(b, y, biases) : y;
}

ValueId gemm(NodeReader& n) {
  const ValueId y = scaled(n.b, read_as(n, "MatMul", {floats(n), floats(n, 1)})[0], n.data.real("alpha", 1));
  return n.has(2) ? add(n.b, y, scaled(n.b, floats(n, 2), n.data.real("beta", 1))) : y;
}

/// The weights are the variances, and the biases the means.
ValueId batch_normalization(NodeReader& n) {
  Builder& b = n.b;
  const Ints channels{Shape(input_sizes(n))[1].value()};
  const ValueId means = read_blob(n, "biases", channels), variances = read_blob(n, "weights", channels);
  const auto all = [&](double value) { return b.constant(filled(ElementType::f32, channels, value)); };
  return b.emit(BatchNorm{n.data.real("epsilon")}, {n[0], all(1), all(0), means, variances});
}

ValueIds response_norm(NodeReader& n) {
  const Ints axes = n.data.word("region", "across") == "across" ? Ints{1} : Ints{2, 3};
  const int64_t size = n.data.integer(n.data.has("local_size") ? "local_size" : "local-size");
  return read_as(n, "LRN", {n[0], integers(n.b, axes)}, {{"size", size}, {"bias", n.data.real("k", 1)}});
}

ValueId normalize(NodeReader& n) {
  Builder& b = n.b;
  const ValueId axes = n.data.flag("across_spatial") ? axes_from(b, n[0], 1) : integers(b, {1});
  const ValueId y = read_as(n, "NormalizeL2", {n[0], axes}, {{"eps_mode", "add"}})[0];
  if (!n.data.flag("channel_shared")) return mul(b, y, channel_blob(n, "weights"));
  return mul(b, y, slice(b, read_blob(n, "weights", {-1}), 0, 0, 1));
}

ValueIds mean_variance(NodeReader& n) {
  return read_as(n, "MVN", {n[0]}, {{"normalize_variance", n.data.flag("normalize_variance", true)}});
}

constexpr Spelling<R> kReducers[] = {
    {"reduceand", R::min}, {"reducel1", R::l1},     {"reducel2", R::l2},   {"reducelogsum", R::log_sum},
    {"reducemax", R::max}, {"reducemean", R::mean}, {"reducemin", R::min}, {"reducelogsumexp", R::log_sum_exp},
    {"reduceor", R::max},  {"reduceprod", R::prod}, {"reducesum", R::sum}, {"reducesumsquare", R::sum_square}};

ValueId reduction(NodeReader& n) {
  const bool is_logical = n.layer.is("ReduceAnd") || n.layer.is("ReduceOr");
  const R function = Attributes{{"type", n.layer.type}}.choice("type", kReducers);
  return n.b.emit(Reduce{function, n.data.flag("keep_dims", true)},
                  {is_logical ? cast(n.b, truths(n), ElementType::f32) : n[0], n.list(1)});
}

/// Caffe's. Without an axis it looks at each whole sample, and puts the values, if it gives them, after the positions.
ValueId arg_max(NodeReader& n) {
  Builder& b = n.b;
  const bool gives_values = n.data.flag("out_max_val");
  const int64_t count = n.data.integer("top_k");
  const Axis axis = n.data.integer("axis", 2);
  const ValueId x = n.data.has("axis") ? n[0] : b.emit(Reshape{true}, {n[0], integers(b, {0, 1, -1})});
  if (count == 1 && !gives_values) return b.emit(ArgReduce{true, axis}, {x});
  const ValueIds best = b.emit_all(TopK{axis}, {x, integers(b, {count})});
  if (!gives_values) return best[1];
  return n.data.has("axis") ? best[0] : concat(b, {cast(b, best[1], b.element(x)), best[0]}, 1);
}

/// A lone output is the positions if it is of integers.
ValueIds top_values(NodeReader& n) {
  const bool gives_positions = n.layer.outputs.size() == 1 && n.layer.outputs[0].element == ElementType::i32;
  if (gives_positions) n.wanted = {false, true};
  const ValueIds best = read_as(n, "TopK", {n[0], n.list(1)},
                                {{"axis", n.data.integer("axis", -1)},
                                 {"mode", n.data.word("mode", "max")},
                                 {"sort", n.data.word("sort", "") == "value" ? "value" : "index"}});
  return gives_positions ? ValueIds{best[1]} : best;
}

ValueIds quantize(NodeReader& n) {
  return read_as(n, "FakeQuantize", {floats(n), floats(n, 1), floats(n, 2), floats(n, 3), floats(n, 4)});
}

}  // namespace

Translations arithmetic_translations() {
  Translations readers = {
      {"Activation", activation},
      {"ArgMax", arg_max},
      {"BatchNormalization", batch_normalization},
      {"Eltwise", eltwise},
      {"FakeQuantize", quantize},
      {"FullyConnected", fully_connected},
      {"Gemm", gemm},
      {"GRN", [](NodeReader& n) { return read_as(n, "GRN", {n[0]}, {{"bias", n.data.real("bias", 0)}}); }},
      {"InnerProduct", fully_connected},
      {"LogSoftmax", [](NodeReader& n) { return n.b.emit(Softmax{n.data.integer("axis", -1), true}, {n[0]}); }},
      {"LRN", response_norm},
      {"MVN", mean_variance},
      {"Norm", response_norm},
      {"Normalize", normalize},
      {"Power", power},
      {"Quantize", quantize},
      {"ScaleShift", scale_shift},
      {"Select", [](NodeReader& n) { return where(n.b, truths(n), n[1], cast(n.b, n[2], n.b.element(n[1]))); }},
      {"SoftMax", [](NodeReader& n) { return read_as(n, "SoftMax", {n[0]}); }},
      {"TopK", top_values},
      {kMeanLayer, subtract_mean},
  };
  for (const auto& function : kFunctions) readers.emplace_back(function.text, activation);
  for (const std::string_view type : kOtherActivations) readers.emplace_back(type, activation);
  for (const auto& reducer : kReducers) readers.emplace_back(reducer.text, reduction);
  return readers;
}

}  // namespace brink::formats::ir::old
