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
  int64_t value() const {
    if (!is_known()) refuse_unknown();
    return constant_;
  }

  /// A value that this never goes below, if one can be shown.
  std::optional<int64_t> lower_bound() const;
  bool depends_on(const Dim& symbol) const;
  Dim substitute(const Dim& symbol, const Dim& replacement) const;

  // Known sizes are worked on inline: binding to new input sizes does little else. Overflow throws InvalidModel.
  friend Dim operator+(const Dim& a, const Dim& b) {
    int64_t result = 0;
    return both_known(a, b) && !__builtin_add_overflow(a.constant_, b.constant_, &result) ? Dim(result) : sum(a, b);
  }
  friend Dim operator*(const Dim& a, const Dim& b) {
    int64_t result = 0;
    return both_known(a, b) && !__builtin_mul_overflow(a.constant_, b.constant_, &result) ? Dim(result) : times(a, b);
  }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  /// Throws InvalidModel if `b` is zero.
  friend Dim floor_div(const Dim& a, const Dim& b);
  /// Whether the two are provably equal. Two dims that are not may still turn out equal: see provably_different().
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || have_equal_terms(a, b));
  }
  friend bool provably_at_most(const Dim& a, const Dim& b);
  friend bool provably_different(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  struct Factor;
  struct Term;
  friend struct DimAlgebra;

  static bool both_known(const Dim& a, const Dim& b) { return a.is_known() && b.is_known(); }
  [[noreturn]] void refuse_unknown() const;
  static Dim sum(const Dim& a, const Dim& b);
  static Dim times(const Dim& a, const Dim& b);
  static Dim quotient(const Dim& a, const Dim& b);
  static bool have_equal_terms(const Dim& a, const Dim& b);
  static bool is_at_most(const Dim& a, const Dim& b);
  static bool differs(const Dim& a, const Dim& b);

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

using Dims = SmallVector<Dim, 4>;

inline Dim floor_div(const Dim& a, const Dim& b) {
  return Dim::both_known(a, b) && b.constant_ > 0 ? Dim(floor_div(a.constant_, b.constant_)) : Dim::quotient(a, b);
}
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }

inline bool provably_at_most(const Dim& a, const Dim& b) {
  return Dim::both_known(a, b) ? a.constant_ <= b.constant_ : Dim::is_at_most(a, b);
}
inline bool provably_different(const Dim& a, const Dim& b) {
  return Dim::both_known(a, b) ? a.constant_ != b.constant_ : Dim::differs(a, b);
}

/// A new unknown where neither is provably the smaller.
Dim min_dim(const Dim& a, const Dim& b);
Dim max_dim(const Dim& a, const Dim& b);

/// The values, if all are known.
std::optional<Ints> known_values(const Dims& dims);

}  // namespace brink
