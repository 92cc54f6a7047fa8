#pragma once

#include "base/text.h"
#include "brink/error.h"

namespace brink {

/// An Error of one kind, built from a pattern: throw InvalidModel("axis {} is outside shape {}", axis, shape).
/// Catch it as Error. A way out goes on a line of its own, after "\n  hint: ".
template <Error::Kind kKind>
class ErrorOfKind : public Error {
 public:
  template <class... Args>
  explicit ErrorOfKind(std::string_view pattern, const Args&... args) : Error(kKind, format(pattern, args...)) {}
};

using InvalidModel = ErrorOfKind<Error::Kind::invalid_model>;
using Unsupported = ErrorOfKind<Error::Kind::unsupported>;
using InvalidArgument = ErrorOfKind<Error::Kind::invalid_argument>;
using IoError = ErrorOfKind<Error::Kind::io>;
using InternalError = ErrorOfKind<Error::Kind::internal>;

/// The same error, with the file or node that it concerns in front.
inline Error with_context(const Error& error, std::string_view context) {
  return {error.kind(), format("{}: {}", context, error.what())};
}

}  // namespace brink
