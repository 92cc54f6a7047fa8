// Linear models, and support vector machines, which are linear in their kernels.
#include <algorithm>

#include "base/numbers.h"
#include "formats/onnx/read/ml/scores.h"
#include "graph/operators/control_flow.h"
#include "ops/layers/matmul.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

/// Of each row of x with each row of the table.
ValueId row_products(Builder& b, ValueId x, ValueId table) { return b.emit(MatMul{.transpose_b = true}, {x, table}); }

ValueId linear_scores(NodeReader& n, int64_t targets) {
  const ValueId y = row_products(n, sample_rows(n, f32), real_table(n, "coefficients", {targets, -1}));
  return n.reals("intercepts").empty() ? y : add(n, y, real_table(n, "intercepts", {targets}));
}

ValueIds linear_regressor(NodeReader& n) {
  return {transformed(n, linear_scores(n, std::max<int64_t>(n.integer("targets", 1), 0)), post_transform(n))};
}

ValueIds linear_classifier(NodeReader& n) {
  n.ignore({"multi_class"});
  const Ints labels = class_labels(n, "classlabels_ints");
  const bool has_one_score = n.reals("intercepts").size() == 1 && labels.size() == 2;
  const ValueId scores = linear_scores(n, has_one_score ? 1 : std::ssize(labels));
  if (has_one_score) return {class_by_threshold(n, labels, scores, 0), both_scores(n, scores, post_transform(n), true)};
  return {best_class(n, labels, scores), transformed(n, scores, post_transform(n))};
}

/// exp(-gamma |x - v|^2), by one product of matrices. The terms of x^2 - 2xv + v^2 cancel where x is near v, so they
/// are taken around the vectors' mean, and in f64 if the vectors are still far apart for that gamma.
ValueId radial_kernels(Builder& b, ValueId x, const Tensor& vectors, double gamma) {
  constexpr double kLargestExponentInF32 = 32;
  const int64_t count = vectors.shape()[0];
  const int64_t features = vectors.shape()[1];
  std::vector<double> values = to_reals(vectors);
  std::vector<double> mean(features);
  for (int64_t i = 0; i < vectors.size(); ++i) mean[i % features] += values[i] / static_cast<double>(count);
  std::vector<double> squares(count);
  for (int64_t i = 0; i < vectors.size(); ++i) {
    values[i] -= static_cast<float>(mean[i % features]);
    squares[i / features] += gamma * values[i] * values[i];
    values[i] *= 2 * gamma;
  }
  const ElementType type = std::ranges::max(squares) <= kLargestExponentInF32 ? f32 : f64;
  const ValueId centred = sub(b, cast(b, x, type), b.constant(converted(from_reals(f32, {features}, mean), type)));
  const ValueId products = row_products(b, centred, b.constant(from_reals(type, vectors.shape(), values)));
  const ValueId own = scaled(b, reduce(b, Reduce::Function::sum_square, centred, {1}, true), gamma);
  return unary(b, U::exp, cast(b, sub(b, sub(b, products, b.constant(from_reals(type, {count}, squares))), own), f32));
}

/// [N, count]: of each row with each support vector.
ValueId svm_kernels(NodeReader& n, int64_t count) {
  enum class Kernel : std::uint8_t { linear, poly, rbf, sigmoid };
  const auto kernel = n.choice<Kernel>("kernel_type", "LINEAR", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  // Gamma, a constant term, and a degree.
  std::vector<float> parameters = n.reals("kernel_params");
  parameters.resize(3);
  const ValueId x = sample_rows(n, f32);
  const ValueId vectors = real_table(n, "support_vectors", {count, -1});
  if (provably_different(n.shape(x)[1], n.shape(vectors)[1])) {
    throw InvalidModel("it takes {} features, but its input has the shape {}", n.shape(vectors)[1], n.shape(x));
  }
  if (kernel == Kernel::rbf) return radial_kernels(n, x, *n.constant_value(vectors), parameters[0]);
  const ValueId products = row_products(n, x, vectors);
  if (kernel == Kernel::linear) return products;
  const ValueId y = add(n, scaled(n, products, parameters[0]), scalar(n, f32, parameters[1]));
  return kernel == Kernel::poly ? binary(n, B::pow, y, scalar(n, f32, parameters[2])) : unary(n, U::tanh, y);
}

/// Without support vectors, the coefficients weigh the features themselves.
ValueId svm_scores(NodeReader& n, int64_t vectors, int64_t targets) {
  n.ignore({"kernel_type", "kernel_params", "support_vectors"});
  const ValueId x = vectors > 0 ? svm_kernels(n, vectors) : sample_rows(n, f32);
  const ValueId y = row_products(n, x, real_table(n, "coefficients", {targets, -1}));
  return add(n, y, slice(n, real_table(n, "rho", {-1}), 0, 0, 1));
}

ValueIds svm_regressor(NodeReader& n) {
  const ValueId y = transformed(n, svm_scores(n, n.integer("n_supports", 0), 1), post_transform(n));
  if (!n.flag("one_class")) return {y};
  return {where(n, binary(n, B::greater, y, scalar(n, f32, 0)), scalar(n, f32, 1), scalar(n, f32, -1))};
}

/// [rows, pairs] in f64: for the classes (0, 1), (0, 2), ..., (1, 2), ..., the weighted sums of [rows, vectors]. The
/// shares of two classes are large, and nearly cancel.
ValueId pair_sums(NodeReader& n, ValueId terms, const Ints& counts, int64_t vectors) {
  const int64_t rivals = std::ssize(counts) - 1;
  const ValueId kernels = cast(n, terms, f64);
  const ValueId coefficients = cast(n, real_table(n, "coefficients", {rivals, vectors}), f64);
  // The vectors of a class have one row of coefficients for each other class.
  ValueIds shares;
  int64_t start = 0;
  for (const int64_t count : counts) {
    const auto own = [&](ValueId all) { return slice(n, all, 1, start, start + count); };
    shares.push_back(row_products(n, own(kernels), own(coefficients)));
    start += count;
  }
  Ints firsts;
  Ints seconds;
  for (int64_t i = 0; i < rivals; ++i) {
    for (int64_t j = i + 1; j <= rivals; ++j) {
      firsts.push_back(i * rivals + j - 1);
      seconds.push_back(j * rivals + i);
    }
  }
  const ValueId all = concat(n, shares, 1);
  return add(n, gather(n, all, integers(n, firsts), 1), gather(n, all, integers(n, seconds), 1));
}

/// [N, pairs]: a score that is positive where the first class of the pair wins.
ValueId pair_scores(NodeReader& n, const Ints& counts, int64_t vectors) {
  const ValueId offsets = real_table(n, "rho", {std::ssize(counts) * (std::ssize(counts) - 1) / 2});
  if (n.text("kernel_type", "LINEAR") != "LINEAR") {
    return cast(n, add(n, pair_sums(n, svm_kernels(n, vectors), counts, vectors), cast(n, offsets, f64)), f32);
  }
  // The vectors add up to one weight for each feature, ahead of time.
  n.ignore({"kernel_params"});
  const ValueId features = transpose_matrices(n, real_table(n, "support_vectors", {vectors, -1}));
  return add(n, n.emit(MatMul{}, {sample_rows(n, f32), cast(n, pair_sums(n, features, counts, vectors), f32)}),
             offsets);
}

/// [N, classes, classes]: the chance that class i beats class j, from that of the first class of each pair.
ValueId tournament(Builder& b, ValueId chances, int64_t classes) {
  const int64_t pairs = classes * (classes - 1) / 2;
  Ints columns(classes * classes, 2 * pairs);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      columns[i * classes + j] = pair;
      columns[j * classes + i] = pairs + pair;
    }
  }
  const ValueId zeros = fill(b, scalar(b, f32, 0), concat(b, {size_of_axis(b, chances, 0), integers(b, {1})}, 0));
  const ValueId all = concat(b, {chances, sub(b, scalar(b, f32, 1), chances), zeros}, 1);
  return gather(b, all, b.constant(from_integers(i64, {classes, classes}, columns)), 1);
}

/// A Loop's body: one sweep of coordinate descent on p'Qp, for the rows of p that have not settled.
Body coupling_sweep(const Origins& origins, int64_t classes) {
  constexpr double kTolerance = 0.005;
  const auto graph = std::make_shared<Graph>();
  Builder b(*graph, origins);
  const Dim rows = Dim::unknown();
  graph->add_input("iteration", {i64, Shape()});
  graph->add_input("condition", {boolean, Shape()});
  const ValueId before = graph->add_input("p", {f32, Shape{rows, classes}});
  const ValueId q = graph->add_input("q", {f32, Shape{rows, classes, classes}});

  ValueId p = before;
  ValueId qp = reduce(b, Reduce::Function::sum, mul(b, q, unsqueeze(b, p, {1})), {2}, false);
  const auto imbalance = [&] { return sub(b, reduce(b, Reduce::Function::sum, mul(b, p, qp), {1}, true), qp); };
  const ValueId error = reduce(b, Reduce::Function::max, unary(b, U::abs, imbalance()), {1}, true);
  const ValueId moves =
      binary(b, B::greater_or_equal, error, scalar(b, f32, kTolerance / static_cast<double>(classes)));
  for (int64_t i = 0; i < classes; ++i) {
    const ValueId row = gather(b, q, scalar(b, i64, static_cast<double>(i)), 1);
    const ValueId step = div(b, slice(b, imbalance(), 1, i, i + 1), slice(b, row, 1, i, i + 1));
    const ValueId total = add(b, step, scalar(b, f32, 1));
    Tensor unit(f32, {classes});
    unit.values<float>()[i] = 1;
    p = div(b, add(b, p, mul(b, step, b.constant(unit))), total);
    qp = div(b, add(b, qp, mul(b, step, row)), total);
  }
  graph->add_output("goes_on", cast(b, reduce(b, Reduce::Function::sum, cast(b, moves, f32), {0, 1}, false), boolean));
  graph->add_output("next", where(b, moves, p, before));
  return graph;
}

/// The classes' probabilities from the pairs', by the second method of Wu, Lin and Weng. It stops where libsvm does,
/// which is early enough to show in the result.
ValueId coupled_probabilities(NodeReader& n, ValueId scores, int64_t classes) {
  constexpr int kMostSweeps = 100;
  constexpr float kLeastChance = 1e-7F;
  const Ints pairs{classes * (classes - 1) / 2};
  const ValueId logits = add(n, mul(n, scores, real_table(n, "prob_a", pairs)), real_table(n, "prob_b", pairs));
  const ValueId chances = unary(n, U::sigmoid, unary(n, U::neg, logits));
  const ValueId wins = tournament(n, unary(n, U::clip, chances, kLeastChance, 1 - kLeastChance), classes);
  const ValueId losses = transpose_matrices(n, wins);
  const ValueId count = scalar(n, i64, static_cast<double>(classes));
  const ValueId is_diagonal = binary(n, B::equal, count_along(n, count, 0, 2), count_along(n, count, 1, 2));
  const ValueId q = where(n, is_diagonal, reduce(n, Reduce::Function::sum_square, losses, {2}, true),
                          unary(n, U::neg, mul(n, wins, losses)));
  const ValueId even = fill(n, scalar(n, f32, 1 / static_cast<double>(classes)), slice(n, shape_of(n, q), 0, 0, 2));
  return n.emit(Loop{coupling_sweep(n.origins(), classes), 1},
                {scalar(n, i64, kMostSweeps), scalar(n, boolean, 1), even, q});
}

ValueIds svm_classifier(NodeReader& n) {
  const Ints labels = class_labels(n, "classlabels_ints");
  const int64_t classes = std::ssize(labels);
  const Ints counts = n.integers("vectors_per_class", Ints{});
  const PostTransform transform = post_transform(n);
  n.ignore({"prob_a", "prob_b"});
  int64_t vectors = 0;
  for (const int64_t count : counts) vectors = checked_add(vectors, count);
  if (vectors == 0) {
    const ValueId scores = svm_scores(n, 0, classes);
    return {best_class(n, labels, scores), transformed(n, scores, transform)};
  }
  if (classes < 2 || counts.size() != labels.size() || std::ranges::min(counts) < 0) {
    throw InvalidModel("it has {} classes, but 'vectors_per_class' is {}", classes, counts);
  }

  const ValueId scores = pair_scores(n, counts, vectors);
  const ValueId wins = tournament(n, cast(n, binary(n, B::greater, scores, scalar(n, f32, 0)), f32), classes);
  const ValueId label = best_class(n, labels, reduce(n, Reduce::Function::sum, wins, {2}, false));
  if (!n.reals("prob_a").empty()) return {label, transformed(n, coupled_probabilities(n, scores, classes), transform)};
  if (classes == 2) return {label, both_scores(n, scores, transform, transform != PostTransform::none)};
  return {label, transformed(n, scores, transform)};
}

}  // namespace

void add_ml_linear_models(Translations& table) {
  table["ai.onnx.ml.LinearClassifier"] = linear_classifier;
  table["ai.onnx.ml.LinearRegressor"] = linear_regressor;
  table["ai.onnx.ml.SVMClassifier"] = svm_classifier;
  table["ai.onnx.ml.SVMRegressor"] = svm_regressor;
}

}  // namespace brink::formats::onnx
