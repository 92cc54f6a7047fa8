#pragma once

#include "formats/onnx/read/translations.h"

// What the operators of ai.onnx.ml share. Where the specification is silent, they follow ONNX Runtime, which is what
// the exporters test against.
namespace brink::formats::onnx {

void add_ml_features(Translations& table);
void add_ml_linear_models(Translations& table);
void add_ml_trees(Translations& table);

/// An attribute that is a list, without a copy. Empty if it is missing.
std::span<const int64_t> integer_view(NodeReader& n, std::string_view name);
/// A constant of f32. Throws InvalidModel, naming the attribute, unless it has just enough values. One size may be -1.
ValueId real_table(NodeReader& n, std::string_view name, Ints shape);
/// Input 0 as [N, features]: a list is one row.
ValueId sample_rows(NodeReader& n, ElementType type);

/// In the order of their numbers in TreeEnsemble.
enum class PostTransform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

PostTransform post_transform(NodeReader& n);
/// Scores [N, columns] after the transform. Only `probit` changes a single column.
ValueId transformed(Builder& b, ValueId scores, PostTransform transform);
/// [N, 2] from the score [N, 1] of the second class. The first gets the opposite, which for a probability is the rest.
ValueId both_scores(Builder& b, ValueId score, PostTransform transform, bool is_probability);

/// The classes that the attribute names. Strings have become integers by now, if they can (labels.h).
Ints class_labels(NodeReader& n, std::string_view attribute);
/// [N]: the class with the largest of the scores [N, classes].
ValueId best_class(Builder& b, const Ints& labels, ValueId scores);
/// [N]: the second class where the score [N, 1] is above the threshold, and else the first.
ValueId class_by_threshold(Builder& b, const Ints& labels, ValueId score, double threshold);

}  // namespace brink::formats::onnx
