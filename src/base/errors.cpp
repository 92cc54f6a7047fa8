#include "base/errors.h"

#include <set>
#include <tuple>

namespace brink {

Error::Error(Kind kind, const std::string& message, std::span<const Remedy> remedies) : Error(kind, message) {
  if (remedies.empty()) return;
  // A model may have thousands of nodes in the way, each with a remedy of its own.
  const auto precedes = [](const Remedy* a, const Remedy* b) {
    return std::tie(a->kind, a->values) < std::tie(b->kind, b->values);
  };
  std::set<const Remedy*, decltype(precedes)> seen;
  std::vector<Remedy> distinct;
  for (const Remedy& remedy : remedies) {
    if (seen.insert(&remedy).second) distinct.push_back(remedy);
  }
  remedies_ = std::make_shared<const std::vector<Remedy>>(std::move(distinct));
}

void Hint::append(std::span<const Remedy> more) { remedies.insert(remedies.end(), more.begin(), more.end()); }

Hint join(std::span<const Hint> hints, std::string_view separator) {
  Hint joined;
  for (const Hint& hint : hints) {
    if (&hint != hints.data()) joined.text += separator;
    joined.text += hint.text;
    joined.remedies.insert(joined.remedies.end(), hint.remedies.begin(), hint.remedies.end());
  }
  return joined;
}

Error with_context(const Error& error, std::string_view context) {
  return {error.kind(), format("{}: {}", context, error), error.remedies()};
}

}  // namespace brink
