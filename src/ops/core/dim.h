#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/integers.h"

namespace brink {

/// The size of an axis: an integer, or sums, products and floor quotients of symbols.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  /// A new symbol, different from every other even if the name is the same: files reuse names for unrelated sizes.
  /// A negative `minimum` means that nothing is known, not even the sign.
  static Dim symbol(std::string name, int64_t minimum = 0);
  /// A new symbol without a name. It prints as "?".
  static Dim unknown() { return symbol(""); }

  bool is_known() const { return terms_ == nullptr; }
  std::optional<int64_t> known() const { return is_known() ? std::optional(constant_) : std::nullopt; }
  /// Throws Unsupported if the size is not known.
  int64_t value() const;

  /// A value that this never goes below, if one can be shown.
  std::optional<int64_t> lower_bound() const;
  bool depends_on(const Dim& symbol) const;
  Dim substitute(const Dim& symbol, const Dim& replacement) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  /// Throws InvalidModel if `b` is zero.
  friend Dim floor_div(const Dim& a, const Dim& b);
  /// Whether the two are provably equal. Two dims that are not may still turn out equal: see provably_different().
  friend bool operator==(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  struct Factor;
  struct Term;
  friend struct DimAlgebra;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

using Dims = SmallVector<Dim, 4>;

Dim floor_div(const Dim& a, const Dim& b);
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
bool provably_at_most(const Dim& a, const Dim& b);
bool provably_different(const Dim& a, const Dim& b);
/// A new unknown where neither is provably the smaller.
Dim min_dim(const Dim& a, const Dim& b);
Dim max_dim(const Dim& a, const Dim& b);

/// The values, if all are known.
std::optional<Ints> known_values(const Dims& dims);

}  // namespace brink
