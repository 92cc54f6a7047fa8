#include "formats/onnx/read/ml/scores.h"

#include <algorithm>
#include <numbers>

#include "ops/reduction/softmax.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using B = Binary::Function;
using U = Unary::Function;

/// A softmax that leaves zeros out.
ValueId softmax_zero(Builder& b, ValueId scores) {
  const ValueId counts = binary(b, B::greater, unary(b, U::abs, scores), scalar_like(b, scores, 1e-7));
  const ValueId powers = unary(b, U::exp, sub(b, scores, reduce(b, Reduce::Function::max, scores, {1}, true)));
  const ValueId kept = where(b, counts, powers, scalar_like(b, scores, 0));
  return div(b, kept, reduce(b, Reduce::Function::sum, kept, {1}, true));
}

/// By Winitzki's approximation of the inverse of erf, as in ONNX Runtime and in ONNX's reference.
ValueId probit(Builder& b, ValueId p) {
  constexpr double kShape = 0.147;
  const ValueId one = scalar_like(b, p, 1);
  const ValueId x = sub(b, scaled(b, p, 2), one);
  const ValueId log = unary(b, U::log, mul(b, sub(b, one, x), add(b, one, x)));
  const ValueId middle = add(b, scaled(b, log, 0.5), scalar_like(b, p, 2 / (std::numbers::pi * kShape)));
  const ValueId root = unary(b, U::sqrt, sub(b, mul(b, middle, middle), scaled(b, log, 1 / kShape)));
  return mul(b, unary(b, U::sign, x), unary(b, U::sqrt, scaled(b, sub(b, root, middle), 2)));
}

}  // namespace

std::span<const int64_t> integer_view(NodeReader& n, std::string_view name) {
  const AttributeProto* found = n.attribute(name, AttributeProto::Type::integers, false);
  return found != nullptr ? std::span<const int64_t>(found->integers) : std::span<const int64_t>();
}

ValueId real_table(NodeReader& n, std::string_view name, Ints shape) {
  const std::vector<float> values = n.reals(name);
  const Ints wanted = shape;
  const int64_t others = -product(shape);
  if (others > 0) std::ranges::replace(shape, -1, std::ssize(values) / others);
  if (values.empty() || product(shape) != std::ssize(values)) {
    throw InvalidModel("its attribute '{}' has {} values, which do not fill the shape {}", name, values.size(), wanted);
  }
  return n.constant(Tensor::of(shape, values));
}

ValueId sample_rows(NodeReader& n, ElementType type) {
  const ValueId x = cast(n, n.input(0), type);
  if (!n.shape(x).is_ranked()) return reshape(n, x, concat(n, {integers(n, {-1}), size_of_axis(n, x, -1)}, 0));
  if (n.rank(x) < 1 || n.rank(x) > 2) throw InvalidModel("it takes rows of features, not the shape {}", n.shape(x));
  return n.rank(x) == 1 ? unsqueeze(n, x, {0}) : x;
}

PostTransform post_transform(NodeReader& n) {
  return n.choice<PostTransform>("post_transform", "NONE", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

ValueId transformed(Builder& b, ValueId scores, PostTransform transform) {
  if (transform == PostTransform::probit) return probit(b, scores);
  if (transform == PostTransform::none || b.shape(scores)[1] == 1) return scores;
  if (transform == PostTransform::logistic) return unary(b, U::sigmoid, scores);
  return transform == PostTransform::softmax ? b.emit(Softmax{}, {scores}) : softmax_zero(b, scores);
}

ValueId both_scores(Builder& b, ValueId score, PostTransform transform, bool is_probability) {
  if (transform == PostTransform::probit) throw Unsupported("PROBIT gives one score, and it has two classes");
  const bool is_logit = transform == PostTransform::logistic;
  const ValueId first = is_probability && !is_logit ? sub(b, scalar_like(b, score, 1), score) : unary(b, U::neg, score);
  const ValueId both = concat(b, {first, score}, 1);
  return is_logit ? unary(b, U::sigmoid, both) : both;
}

Ints class_labels(NodeReader& n, std::string_view attribute) {
  if (!n.texts("classlabels_strings").empty()) {
    throw Unsupported("its labels are strings, which brink can only pass on to the model's outputs");
  }
  Ints labels = n.integers(attribute);
  if (labels.empty()) throw InvalidModel("it has no classes");
  return labels;
}

ValueId best_class(Builder& b, const Ints& labels, ValueId scores) {
  if (b.shape(scores)[1] != std::ssize(labels)) {
    throw InvalidModel("it has {} labels for {} scores", labels.size(), b.shape(scores)[1]);
  }
  return gather(b, integers(b, labels), b.emit(ArgReduce{.axis = 1, .keep_dims = false}, {scores}));
}

ValueId class_by_threshold(Builder& b, const Ints& labels, ValueId score, double threshold) {
  if (labels.size() != 2) throw InvalidModel("it has {} labels, but one score tells two classes apart", labels.size());
  const ValueId is_second = binary(b, B::greater, squeeze(b, score, {1}), scalar_like(b, score, threshold));
  return gather(b, integers(b, labels), cast(b, is_second, ElementType::i64));
}

}  // namespace brink::formats::onnx
