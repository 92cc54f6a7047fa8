#pragma once

#include "graph/operators/build.h"
#include "ops/random/random.h"

// The formats' random operators, each from a single draw of the dialect's. `sizes` is a list of integers.
namespace brink::formats {

/// The source node that is being translated. As in TensorFlow and IR, a pair of zeros is no seed.
ops::RandomSource source_with_seeds(const Builder& b, std::uint64_t first, std::uint64_t second);

/// From [0, 1), in any float type.
ValueId random_fractions(Builder& b, const ops::RandomSource& source, ValueId sizes, ElementType type);
/// From [low, high): scalars of the result's type, which may be an integer.
ValueId random_uniform(Builder& b, const ops::RandomSource& source, ValueId sizes, ValueId low, ValueId high);
ValueId random_normal(Builder& b, const ops::RandomSource& source, ValueId sizes, ElementType type, double mean = 0,
                      double deviation = 1);
/// The standard normal distribution, between -2 and 2.
ValueId truncated_normal(Builder& b, const ops::RandomSource& source, ValueId sizes, ElementType type);
/// Booleans of those sizes, true with the probabilities, which broadcast to them.
ValueId bernoulli(Builder& b, const ops::RandomSource& source, ValueId sizes, ValueId probabilities);
/// As ops::Multinomial, but no class is drawn twice in a row of the result, which is i64.
ValueId classes_without_replacement(Builder& b, const ops::RandomSource& source, ValueId logits, ValueId count);

}  // namespace brink::formats
