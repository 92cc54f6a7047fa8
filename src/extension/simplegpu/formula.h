#pragma once

#include <string>

#include "base/integers.h"

namespace brink::simplegpu {

/// One of the WorkSizes: integers, B, F, Y and X, + - * / % and parentheses, in 32-bit arithmetic.
class Formula {
 public:
  /// Throws InvalidArgument, with what is wrong and where.
  explicit Formula(std::string text);

  const std::string& text() const { return text_; }
  /// For those values of B, F, Y and X. Throws InvalidArgument on a division by zero or an overflow.
  int64_t evaluate(const Ints& sizes) const;

 private:
  struct Step {
    /// An operator, a variable in lower case, or '#' for `number`.
    char symbol;
    int64_t number = 0;
  };

  std::string text_;
  /// In postfix order.
  std::vector<Step> steps_;
};

}  // namespace brink::simplegpu
