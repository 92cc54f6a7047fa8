// The steps of a pipeline that prepare the features. Those lie along the last axis.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/numbers.h"
#include "formats/onnx/read/ml/scores.h"
#include "ops/elementwise/assertion.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

ValueIds scaler(NodeReader& n) {
  const ElementType type = n.element(n.input(0)) == f64 ? f64 : f32;
  const auto given = [&](std::string_view name) { return cast(n, real_table(n, name, {-1}), type); };
  ValueId y = cast(n, n.input(0), type);
  if (n.has("offset")) y = sub(n, y, given("offset"));
  if (n.has("scale")) y = mul(n, y, given("scale"));
  return {cast(n, y, f32)};
}

ValueIds normalizer(NodeReader& n) {
  constexpr Reduce::Function kNorms[] = {Reduce::Function::max, Reduce::Function::l1, Reduce::Function::l2};
  const ValueId x = cast(n, n.input(0), f32);
  const ValueId norm = reduce(n, kNorms[n.choice<size_t>("norm", "MAX", {"MAX", "L1", "L2"})], x, {-1}, true);
  return {div(n, x, where(n, binary(n, B::equal, norm, scalar(n, f32, 0)), scalar(n, f32, 1), norm))};
}

ValueIds imputer(NodeReader& n) {
  const ValueId x = n.input(0);
  const ElementType type = n.element(x);
  n.ignore({"replaced_value_float", "replaced_value_int64"});
  ValueId is_missing;
  if (!is_float(type)) {
    const Tensor missing = from_integers(type, {}, Ints{n.integer("replaced_value_int64", 0)});
    is_missing = binary(n, B::equal, x, n.constant(missing));
  } else if (const float missing = n.real("replaced_value_float", 0); std::isnan(missing)) {
    is_missing = unary(n, U::is_nan, x);
  } else {
    is_missing = binary(n, B::equal, x, scalar(n, type, missing));
  }
  const ValueId values =
      is_float(type) ? real_table(n, "imputed_value_floats", {-1}) : integers(n, n.integers("imputed_value_int64s"));
  return {where(n, is_missing, cast(n, values, type), x)};
}

ValueIds binarizer(NodeReader& n) {
  const ElementType type = n.element(n.input(0));
  const ValueId x = is_float(type) ? n.input(0) : cast(n, n.input(0), f64);
  return {cast(n, binary(n, B::greater, x, scalar_like(n, x, n.real("threshold", 0))), type)};
}

ValueIds array_feature_extractor(NodeReader& n) {
  const ValueId y = gather(n, n.input(0), reshape(n, n.input(1), Ints{-1}), -1);
  return {n.rank(n.input(0)) == 1 ? unsqueeze(n, y, {0}) : y};
}

/// Each input gives so many columns: more are cut off, and fewer are filled up with zeros.
ValueIds feature_vectorizer(NodeReader& n) {
  const Ints widths = n.integers("inputdimensions");
  if (widths.empty() || widths.size() != n.proto().inputs.size()) {
    throw InvalidModel("it has {} inputs, but 'inputdimensions' is {}", n.proto().inputs.size(), widths);
  }
  ValueIds parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    const ValueId rows = n.emit(Flatten{n.rank(n.input(i)) == 1 ? 0 : 1}, {cast(n, n.input(i), f32)});
    const ValueId lacking = sub(n, integers(n, {widths[i]}), size_of_axis(n, rows, 1));
    parts.push_back(n.emit(Pad{}, {rows, concat(n, {integers(n, {0, 0, 0}), lacking}, 0)}));
  }
  return {concat(n, parts, 1)};
}

ValueIds one_hot_encoder(NodeReader& n) {
  if (!n.texts("cats_strings").empty()) throw Unsupported("its categories are strings, which brink lacks");
  const ValueId x = unsqueeze(n, n.input(0), {-1});
  ValueId is_hot = binary(n, B::equal, cast(n, x, i64), integers(n, n.integers("cats_int64s")));
  if (is_float(n.element(x)))
    is_hot = binary(n, B::logical_and, is_hot, unary(n, U::logical_not, unary(n, U::is_nan, x)));
  const ValueId y = cast(n, is_hot, f32);
  if (n.flag("zeros", true)) return {y};
  const ValueId is_known = cast(n, reduce(n, Reduce::Function::max, y, {-1}, false), boolean);
  return {n.emit(Assertion{"a value is none of its categories"}, {y, is_known})};
}

/// A LabelEncoder's keys or values, from whichever attribute holds them.
Tensor encoder_table(NodeReader& n, const std::string& side) {
  if (n.has(side + "_strings") || n.has("classes_strings")) {
    throw Unsupported("it maps strings, which brink can only pass on to the model's outputs");
  }
  if (n.has(side + "_int64s")) return integer_list(n.integers(side + "_int64s"));
  if (!n.has(side + "_tensor")) return *n.constant_value(real_table(n, side + "_floats", {-1}));
  const Tensor table = n.tensor(side + "_tensor");
  return table.reshaped({table.size()});
}

Tensor encoder_default(NodeReader& n, ElementType type) {
  n.ignore({"default_float", "default_int64", "default_string"});
  if (n.has("default_tensor")) return converted(n.tensor("default_tensor"), type).reshaped({1});
  return is_float(type) ? filled(type, {1}, n.real("default_float", -0.0F))
                        : from_integers(type, {1}, Ints{n.integer("default_int64", -1)});
}

/// For each element of x, the place of the first key that equals it, or else the number of keys. A binary search.
template <class Key>
ValueId find_keys(Builder& b, ValueId x, std::span<const Key> keys) {
  Ints places = first_integers(keys.size());
  const auto is_nan = [&](int64_t place) { return std::isnan(keys[place]); };
  const int64_t nan_place = std::ranges::find_if(places, is_nan) - places.begin();
  erase_if(places, is_nan);
  std::stable_sort(places.begin(), places.end(), [&](int64_t i, int64_t j) { return keys[i] < keys[j]; });
  const auto number = [&](int64_t value) { return scalar(b, i64, static_cast<double>(value)); };

  ValueId found = fill(b, number(std::ssize(keys)), shape_of(b, x));
  if (nan_place < std::ssize(keys)) found = where(b, unary(b, U::is_nan, x), number(nan_place), found);
  if (places.empty()) return found;
  places.resize(std::bit_ceil(places.size()), int64_t{places.back()});
  std::vector<Key> in_order;
  for (const int64_t place : places) in_order.push_back(keys[place]);
  const ValueId sorted = b.constant(Tensor::of({std::ssize(places)}, in_order));
  ValueId first = number(0);
  for (int64_t step = std::ssize(places) / 2; step > 0; step /= 2) {
    const ValueId lies_beyond = binary(b, B::less, gather(b, sorted, add(b, first, number(step - 1))), x);
    first = where(b, lies_beyond, add(b, first, number(step)), first);
  }
  return where(b, binary(b, B::equal, gather(b, sorted, first), x), gather(b, integers(b, places), first), found);
}

ValueIds label_encoder(NodeReader& n) {
  const Tensor given = encoder_table(n, "keys");
  const Tensor values = encoder_table(n, "values");
  if (given.size() != values.size()) throw InvalidModel("it has {} keys and {} values", given.size(), values.size());
  // As f64, keys are out of the reach of whatever compresses weights.
  const Tensor keys = converted(given, is_float(given.type()) ? f64 : i64);
  const ValueId x = cast(n, n.input(0), keys.type());
  const ValueId places =
      keys.type() == f64 ? find_keys(n, x, keys.values<double>()) : find_keys(n, x, keys.values<int64_t>());
  return {gather(n, concat(n, {n.constant(values), n.constant(encoder_default(n, values.type()))}, 0), places)};
}

}  // namespace

void add_ml_features(Translations& table) {
  table["ai.onnx.ml.ArrayFeatureExtractor"] = array_feature_extractor;
  table["ai.onnx.ml.Binarizer"] = binarizer;
  table["ai.onnx.ml.FeatureVectorizer"] = feature_vectorizer;
  table["ai.onnx.ml.Imputer"] = imputer;
  table["ai.onnx.ml.LabelEncoder"] = label_encoder;
  table["ai.onnx.ml.Normalizer"] = normalizer;
  table["ai.onnx.ml.OneHotEncoder"] = one_hot_encoder;
  table["ai.onnx.ml.Scaler"] = scaler;
}

}  // namespace brink::formats::onnx
