#include "extension/simplegpu/formula.h"

#include <algorithm>
#include <cctype>

#include "base/errors.h"

namespace brink::simplegpu {
namespace {

constexpr std::string_view kVariables = "bfyx";

int precedence(char symbol) { return symbol == '(' ? 0 : symbol == '+' || symbol == '-' ? 1 : 2; }

/// A run of letters and digits, or else one character.
std::string_view first_token(std::string_view text) {
  const auto ends_word = [](unsigned char c) { return std::isalnum(c) == 0 && c != '_' && c != '.' && c < 0x80; };
  return text.substr(0, std::max<size_t>(1, std::ranges::find_if(text, ends_word) - text.begin()));
}

int64_t applied(char symbol, int64_t a, int64_t b) {
  if (b == 0 && (symbol == '/' || symbol == '%')) throw InvalidArgument("it divides by zero");
  const int64_t result = symbol == '+'   ? a + b
                         : symbol == '-' ? a - b
                         : symbol == '*' ? a * b
                         : symbol == '/' ? a / b
                                         : a % b;
  if (result < INT32_MIN || result > INT32_MAX) throw InvalidArgument("it overflows 32 bits");
  return result;
}

}  // namespace

Formula::Formula(std::string text) : text_(std::move(text)) {
  std::string pending;
  const auto flush = [&](int least_precedence) {
    for (; !pending.empty() && precedence(pending.back()) >= least_precedence; pending.pop_back()) {
      steps_.push_back({pending.back()});
    }
  };
  bool wants_operand = true;
  for (std::string_view rest = trim(text_); !rest.empty();) {
    const std::string_view written = first_token(rest);
    const std::string token = lower_case(written);
    rest = trim(rest.substr(token.size()));
    if (wants_operand && token == "(") {
      pending += '(';
    } else if (wants_operand) {
      const bool is_variable = token.size() == 1 && kVariables.find(token[0]) != std::string_view::npos;
      const auto number = parse_integer(token);
      if (!is_variable && !number) throw InvalidArgument("expected a whole number, B, F, Y, X or (, not '{}'", written);
      if (number > INT32_MAX) throw InvalidArgument("{} does not fit 32 bits", token);
      steps_.push_back({is_variable ? token[0] : '#', number.value_or(0)});
      wants_operand = false;
    } else if (token == ")") {
      flush(1);
      if (pending.empty()) throw InvalidArgument("a ) has no (");
      pending.pop_back();
    } else if (token.find_first_of("+-*/%") == 0) {
      flush(precedence(token[0]));
      pending += token;
      wants_operand = true;
    } else {
      throw InvalidArgument("expected one of + - * / % before '{}'", written);
    }
  }
  if (wants_operand) throw InvalidArgument(trim(text_).empty() ? "it is empty" : "it ends too soon");
  flush(1);
  if (!pending.empty()) throw InvalidArgument("a ( is not closed");
}

int64_t Formula::evaluate(const Ints& sizes) const {
  Ints stack;
  for (const Step& step : steps_) {
    if (step.symbol == '#') {
      stack.push_back(step.number);
    } else if (const size_t axis = kVariables.find(step.symbol); axis != std::string_view::npos) {
      stack.push_back(applied('+', sizes.at(axis), 0));
    } else {
      const int64_t right = stack.back();
      stack.pop_back();
      stack.back() = applied(step.symbol, stack.back(), right);
    }
  }
  return stack.back();
}

}  // namespace brink::simplegpu
