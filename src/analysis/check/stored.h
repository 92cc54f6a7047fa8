#pragma once

#include <functional>
#include <map>

#include "ops/core/fact.h"

namespace brink::checking {

/// How finely numbers are kept, from the finest to the coarsest. Integers that stand for themselves are `full`.
enum class Precision : std::uint8_t { full, int16, half, bfloat, int8 };

/// How a device keeps a tensor.
struct Storage {
  ElementType type = ElementType::f32;
  std::shared_ptr<const Quantization> quantization = {};

  Precision precision() const;
  /// Integers or booleans that stand for themselves.
  bool is_exact() const { return !is_float(type) && !quantization; }
  bool operator==(const Storage& other) const;
};

/// A tensor as a device holds it.
struct Stored {
  Tensor tensor;
  std::shared_ptr<const Quantization> quantization = {};
  /// The narrowest type that it was computed in, if that is not its own.
  std::optional<ElementType> computed_in = {};

  Storage storage() const { return {tensor.type(), quantization}; }
  /// The coarser of how it was computed and how it is kept.
  Precision precision() const;
};

/// A tensor of one inference.
struct Key {
  /// An output is a key apart from the tensor that it is copied from, since the copy can go wrong too.
  enum class Role : std::uint8_t { tensor, output, state };

  Role role = Role::tensor;
  std::string name;
  /// Of the loops around it.
  Ints iterations = {};

  /// What all its iterations have in common.
  Key layer() const { return {role, name}; }
  auto operator<=>(const Key&) const = default;
};
using Trace = std::map<Key, Stored>;

/// `stored`, with the scales of `other` if it has none and they are integers of one type. A device need not know what
/// the integers that it only moves stand for.
Stored with_scales_of(Stored stored, const Storage& other);
/// The least and the greatest finite number that a type holds.
std::pair<double, double> range_of(ElementType type);
/// The scale and the zero point of one element. They are 1 and 0 without a quantisation.
std::pair<double, double> scale_at(const Stored& stored, int64_t index);
/// Fills `reals` with the numbers that the elements from `first` on stand for.
void read_reals(const Stored& stored, int64_t first, std::span<double> reals);
/// The nearest numbers in another storage. A finite number stays finite.
Stored stored_as(const Stored& stored, const Storage& storage);
/// Transposes it. An empty permutation leaves it as it is.
Stored transposed(const Stored& stored, const Ints& permutation);
/// The permutation between channels first and channels last, either way, that turns one shape into the other.
std::optional<Ints> channel_permutation(const Ints& from, const Ints& to);
/// The same tensor under `shape`, if that differs only by axes of size 1, or by channels first against channels last.
std::optional<Stored> aligned(const Stored& stored, const Ints& shape);

}  // namespace brink::checking
