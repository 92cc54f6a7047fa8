#pragma once

#include "base/text.h"
#include "brink/error.h"

namespace brink {

/// Text for the user, with the remedies that it names: Hint("fix the sizes with {}", Remedy::input_shape).
///
/// No text spells a flag or an argument itself, since each front end has its own (base/remedies.h). An argument that is
/// an Error or another Hint brings its remedies along, so pass `error`, and not `error.what()`.
struct Hint {
  std::string text;
  std::vector<Remedy> remedies;

  Hint() = default;
  template <class... Args>
  explicit Hint(std::string_view pattern, const Args&... args) : text(format(pattern, args...)) {
    (take_remedies(args), ...);
  }

 private:
  template <class T>
  void take_remedies(const T& argument) {
    if constexpr (std::is_same_v<T, Remedy> || std::is_same_v<T, Remedy::Kind>) {
      remedies.push_back(Remedy{argument});
    } else if constexpr (std::is_same_v<T, Hint>) {
      append(argument.remedies);
    } else if constexpr (std::is_base_of_v<Error, T>) {
      append(argument.remedies());
    }
  }
  void append(std::span<const Remedy> more);
};

Hint join(std::span<const Hint> hints, std::string_view separator);
inline std::string to_string(const Hint& hint) { return hint.text; }
inline std::string to_string(const Error& error) { return error.what(); }

namespace detail {

template <class T>
constexpr bool kHasRemedies = std::is_same_v<T, Remedy> || std::is_same_v<T, Remedy::Kind> || std::is_same_v<T, Hint> ||
                              std::is_base_of_v<Error, T>;

/// Most errors have no remedy, and their many throws should stay small.
template <class... Args>
Error make_error(Error::Kind kind, std::string_view pattern, const Args&... args) {
  if constexpr ((kHasRemedies<Args> || ...)) {
    const Hint message(pattern, args...);
    return {kind, message.text, message.remedies};
  } else {
    return {kind, format(pattern, args...)};
  }
}

}  // namespace detail

/// An Error of one kind, built as a Hint is: throw InvalidModel("axis {} is outside shape {}", axis, shape).
/// Catch it as Error. A way out goes on a line of its own, after "\n  hint: ".
template <Error::Kind kKind>
class ErrorOfKind : public Error {
 public:
  template <class... Args>
  explicit ErrorOfKind(std::string_view pattern, const Args&... args)
      : Error(detail::make_error(kKind, pattern, args...)) {}
};

using InvalidModel = ErrorOfKind<Error::Kind::invalid_model>;
using Unsupported = ErrorOfKind<Error::Kind::unsupported>;
using InvalidArgument = ErrorOfKind<Error::Kind::invalid_argument>;
using IoError = ErrorOfKind<Error::Kind::io>;
using InternalError = ErrorOfKind<Error::Kind::internal>;

/// The same error, with the file or node that it concerns in front.
Error with_context(const Error& error, std::string_view context);

}  // namespace brink
