#pragma once

#include <sstream>
#include <stdexcept>

#include "openvino/core/namespaces.hpp"

namespace ov {

/// All that these headers throw. what() is brink's message.
class Exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Busy : public Exception {
 public:
  using Exception::Exception;
};

class Cancelled : public Exception {
 public:
  using Exception::Exception;
};

namespace detail {

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  throw Exception(text.str());
}

}  // namespace detail
}  // namespace ov

#define OPENVINO_THROW(...) ::ov::detail::fail(__VA_ARGS__)
#define OPENVINO_ASSERT(condition, ...) \
  ((condition) ? void() : ::ov::detail::fail("the check '" #condition "' failed. ", ##__VA_ARGS__))
