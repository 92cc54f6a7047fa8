// A symbolic size is a polynomial with integer coefficients, whose variables are symbols and floor quotients that do
// not simplify. It is kept in one canonical form, so that sizes built in different ways compare equal. Order is proved
// only from the symbols' lower bounds; a comparison that fails says only that no proof was found.
#include "ops/core/dim.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/errors.h"

namespace brink {

/// A symbol, or a quotient that does not simplify.
struct Dim::Factor {
  /// Equal for equal factors, and orders them.
  std::string key;
  std::string name;
  int64_t minimum = 0;
  /// Empty for a symbol.
  std::vector<Dim> numerator_and_denominator;
};

struct Dim::Term {
  int64_t coefficient = 1;
  /// Sorted by key.
  std::vector<std::shared_ptr<const Factor>> factors;
};

/// Keeps a Dim in one canonical form: a constant plus sorted terms with distinct factors.
struct DimAlgebra {
  using Factor = Dim::Factor;
  using Term = Dim::Term;
  using Terms = std::vector<Term>;

  // A longer expression tells nothing useful, and a chain of layers could make it grow exponentially.
  static constexpr size_t kLongestKey = 1024;

  static Terms terms_of(const Dim& dim) {
    Terms terms = dim.terms_ ? *dim.terms_ : Terms{};
    if (dim.constant_ != 0) terms.push_back({dim.constant_, {}});
    return terms;
  }

  static std::string key_of(const Term& term) {
    std::string key;
    for (const auto& factor : term.factors) key += factor->key;
    return key;
  }

  static std::string key_of(const Dim& dim) {
    std::string key;
    for (const Term& term : terms_of(dim)) key += format("{:+}{}", term.coefficient, key_of(term));
    return key;
  }

  static Dim sum_of(const Terms& terms) {
    Dim dim;
    Terms merged;
    for (const Term& term : terms) {
      if (term.factors.empty()) {
        dim.constant_ = checked_add(dim.constant_, term.coefficient);
        continue;
      }
      const std::string key = key_of(term);
      const auto place = std::find_if(merged.begin(), merged.end(), [&](const Term& t) { return key_of(t) >= key; });
      if (place != merged.end() && key_of(*place) == key) {
        place->coefficient = checked_add(place->coefficient, term.coefficient);
      } else {
        merged.insert(place, term);
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    if (!merged.empty()) dim.terms_ = std::make_shared<const Terms>(std::move(merged));
    // It may be a difference that is being compared with zero, so what stands for it must claim no more than it does.
    return key_of(dim).size() > kLongestKey ? Dim::symbol("", dim.lower_bound().value_or(-1)) : dim;
  }

  static Dim of(Factor factor) { return sum_of({Term{1, {std::make_shared<const Factor>(std::move(factor))}}}); }

  static Dim quotient(const Dim& a, const Dim& b) {
    return of({.key = format("({}/{})", key_of(a), key_of(b)), .numerator_and_denominator = {a, b}});
  }

  static const Factor* sole_factor(const Terms& terms) {
    const bool bare = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
    return bare ? terms[0].factors[0].get() : nullptr;
  }

  /// floor((kx + r) / k) = x + floor(r / k), with r reduced to a form that equal quotients share.
  static Dim divide_by_positive(const Dim& a, int64_t divisor) {
    Terms whole{{floor_div(a.constant_, divisor), {}}};
    Terms rest;
    int64_t common = divisor;
    for (const Term& term : *a.terms_) {
      if (term.coefficient % divisor == 0) {
        whole.push_back({term.coefficient / divisor, term.factors});
      } else {
        rest.push_back(term);
        common = std::gcd(common, term.coefficient % divisor);
      }
    }
    if (rest.empty()) return sum_of(whole);
    for (Term& term : rest) term.coefficient /= common;
    const int64_t remainder = (a.constant_ % divisor + (a.constant_ % divisor < 0 ? divisor : 0)) / common;
    divisor /= common;

    // floor((floor(x / m) + r) / k) = floor((x + rm) / mk)
    const Factor* inner = sole_factor(rest);
    if (inner != nullptr && !inner->numerator_and_denominator.empty() &&
        inner->numerator_and_denominator[1].is_known()) {
      const Dim& m = inner->numerator_and_denominator[1];
      return sum_of(whole) + floor_div(inner->numerator_and_denominator[0] + m * remainder, m * divisor);
    }
    return sum_of(whole) + quotient(sum_of(rest) + remainder, divisor);
  }

  /// a / b where b's first term divides a term of a, and that one quotient, or one per term, gives a back.
  static std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
    const Term& divisor = b.terms_->front();
    Terms all;
    for (Term term : terms_of(a)) {
      bool divides =
          divisor.coefficient != -1 ? term.coefficient % divisor.coefficient == 0 : term.coefficient != INT64_MIN;
      for (const auto& factor : divisor.factors) {
        const auto found = std::find_if(term.factors.begin(), term.factors.end(),
                                        [&](const auto& other) { return other->key == factor->key; });
        divides = divides && found != term.factors.end();
        if (divides) term.factors.erase(found);
      }
      if (!divides) continue;
      term.coefficient /= divisor.coefficient;
      if (sum_of({term}) * b == a) return sum_of({term});
      all.push_back(term);
    }
    return sum_of(all) * b == a ? std::optional(sum_of(all)) : std::nullopt;
  }

  static std::optional<int64_t> lower_bound(const Factor& factor) {
    if (factor.numerator_and_denominator.empty()) return factor.minimum;
    const auto least = factor.numerator_and_denominator[0].lower_bound();
    if (!least || *least < 0) return std::nullopt;
    const Dim& denominator = factor.numerator_and_denominator[1];
    if (denominator.is_known()) return *least / denominator.value();
    return provably_at_most(0, denominator) ? std::optional<int64_t>(0) : std::nullopt;
  }

  static std::string text_of(const Factor& factor, bool alone) {
    if (factor.numerator_and_denominator.empty()) return factor.name.empty() ? "?" : factor.name;
    const auto operand = [](const Dim& dim) {
      const Terms terms = terms_of(dim);
      const bool plain =
          dim.is_known() || (terms.size() == 1 && terms[0].factors.size() == 1 && terms[0].coefficient == 1);
      return format(plain ? "{}" : "({})", dim);
    };
    return format(alone ? "{}/{}" : "({}/{})", operand(factor.numerator_and_denominator[0]),
                  operand(factor.numerator_and_denominator[1]));
  }
};

Dim Dim::symbol(std::string name, int64_t minimum) {
  static std::atomic<std::uint64_t> serial;
  return DimAlgebra::of({.key = format("<{:08x}>", serial++), .name = std::move(name), .minimum = minimum});
}

void Dim::refuse_unknown() const {
  throw Unsupported("the size {} must be known here\n  hint: fix the model's input shapes with {}", *this,
                    Remedy::input_shape);
}

std::optional<int64_t> Dim::lower_bound() const {
  if (is_known()) return constant_;
  int64_t total = constant_;
  for (const Term& term : *terms_) {
    if (term.coefficient < 0) return std::nullopt;
    int64_t least = term.coefficient;
    for (const auto& factor : term.factors) {
      const auto bound = DimAlgebra::lower_bound(*factor);
      if (!bound || *bound < 0 || __builtin_mul_overflow(least, *bound, &least)) return std::nullopt;
    }
    if (__builtin_add_overflow(total, least, &total)) return std::nullopt;
  }
  return total;
}

bool Dim::depends_on(const Dim& symbol) const {
  if (is_known() || symbol.is_known()) return false;
  return DimAlgebra::key_of(*this).find(DimAlgebra::key_of(symbol.terms_->front())) != std::string::npos;
}

Dim Dim::substitute(const Dim& symbol, const Dim& replacement) const {
  if (!depends_on(symbol)) return *this;
  const std::string key = DimAlgebra::key_of(symbol.terms_->front());
  Dim total = constant_;
  for (const Term& term : *terms_) {
    Dim value = term.coefficient;
    for (const auto& factor : term.factors) {
      if (const auto& parts = factor->numerator_and_denominator; !parts.empty()) {
        value = value * floor_div(parts[0].substitute(symbol, replacement), parts[1].substitute(symbol, replacement));
      } else {
        value = value * (factor->key == key ? replacement : DimAlgebra::of(*factor));
      }
    }
    total = total + value;
  }
  return total;
}

Dim Dim::sum(const Dim& a, const Dim& b) {
  if (a.is_known() || b.is_known()) {
    Dim sum = a.is_known() ? b : a;
    sum.constant_ = checked_add(a.constant_, b.constant_);
    return sum;
  }
  auto terms = DimAlgebra::terms_of(a);
  for (auto& term : DimAlgebra::terms_of(b)) terms.push_back(std::move(term));
  return DimAlgebra::sum_of(terms);
}

Dim Dim::times(const Dim& a, const Dim& b) {
  if (a.is_known() && b.is_known()) return checked_multiply(a.constant_, b.constant_);
  DimAlgebra::Terms terms;
  for (const auto& left : DimAlgebra::terms_of(a)) {
    for (const auto& right : DimAlgebra::terms_of(b)) {
      auto& term = terms.emplace_back(left);
      term.coefficient = checked_multiply(left.coefficient, right.coefficient);
      for (const auto& factor : right.factors) {
        const auto later = [&](const auto& other) { return other->key > factor->key; };
        term.factors.insert(std::find_if(term.factors.begin(), term.factors.end(), later), factor);
      }
    }
  }
  return DimAlgebra::sum_of(terms);
}

Dim Dim::quotient(const Dim& a, const Dim& b) {
  if (!b.is_known()) {
    const auto exact = DimAlgebra::divide_exactly(a, b);
    return exact ? *exact : DimAlgebra::quotient(a, b);
  }
  if (b.constant_ == 0) throw InvalidModel("the size {} is divided by zero", a);
  if (b.constant_ < 0) return floor_div(a * -1, b * -1);
  return a.is_known() ? Dim(floor_div(a.constant_, b.constant_)) : DimAlgebra::divide_by_positive(a, b.constant_);
}

bool Dim::have_equal_terms(const Dim& a, const Dim& b) {
  return !a.is_known() && !b.is_known() && DimAlgebra::key_of(a) == DimAlgebra::key_of(b);
}

std::string to_string(const Dim& dim) {
  if (dim.is_known()) return std::to_string(dim.constant_);
  std::string text;
  for (const auto& term : DimAlgebra::terms_of(dim)) {
    std::vector<std::string> parts;
    const std::string digits = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
    if (digits != "1" || term.factors.empty()) parts.push_back(digits);
    const bool alone = term.coefficient == 1 && term.factors.size() == 1;
    for (const auto& factor : term.factors) parts.push_back(DimAlgebra::text_of(*factor, alone));
    if (term.coefficient < 0 || !text.empty()) text += term.coefficient < 0 ? "-" : "+";
    text += join(parts, "*");
  }
  return text.find('?') == std::string::npos ? text : "?";
}

bool Dim::is_at_most(const Dim& a, const Dim& b) {
  // Comparing with a bound avoids the subtraction, which overflows for the INT64_MAX that slices use as "the end".
  if (a.is_known()) return b.lower_bound().value_or(INT64_MIN) >= a.value();
  if (b.is_known() && (b.value() == INT64_MAX || b.value() < INT64_MIN / 2)) return b.value() > 0;
  if (b.is_known() && b.value() > INT64_MAX / 2) return true;
  return (b - a).lower_bound().value_or(-1) >= 0;
}

bool Dim::differs(const Dim& a, const Dim& b) {
  if (a.is_known()) return provably_different(b, a);
  if (!b.is_known()) return provably_at_most(a + 1, b) || provably_at_most(b + 1, a);
  return b == INT64_MIN || b == INT64_MAX || provably_at_most(a, b - 1) || provably_at_most(b + 1, a);
}

Dim min_dim(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return a;
  return provably_at_most(b, a) ? b
                                : Dim::symbol("", std::min(a.lower_bound().value_or(-1), b.lower_bound().value_or(-1)));
}

Dim max_dim(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return b;
  return provably_at_most(b, a) ? a
                                : Dim::symbol("", std::max(a.lower_bound().value_or(-1), b.lower_bound().value_or(-1)));
}

std::optional<Ints> known_values(const Dims& dims) {
  Ints values;
  for (const Dim& dim : dims) {
    if (!dim.is_known()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

}  // namespace brink
