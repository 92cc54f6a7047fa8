#pragma once

#include <stdexcept>
#include <string>

namespace brink {

/// What brink throws. what() names the file, the node or option, the cause and, where there is one, the way out.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    invalid_model,     ///< The model is damaged or contradicts itself.
    unsupported,       ///< The model is valid, but uses something that brink or the device lacks.
    invalid_argument,  ///< An input, option or name given by the caller is wrong.
    io,                ///< A file could not be read or written.
    internal,          ///< A bug in brink.
    cancelled,         ///< Request::cancel() stopped the inference.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace brink
