#pragma once

#include <exception>
#include <memory>

#include "base/remedies.h"

namespace brink::compat {

/// An Error as an ov::Exception, with its remedies in the words of `api`. Any other exception stays as it is.
std::exception_ptr translated(FrontEnd api, const std::exception_ptr& thrown);

/// Calls `action`, and translates what it throws.
template <class Action>
decltype(auto) in_api(FrontEnd api, const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    std::rethrow_exception(translated(api, std::current_exception()));
  }
}

template <class Action>
decltype(auto) in_new_api(const Action& action) {
  return in_api(FrontEnd::openvino_cpp, action);
}

template <class Action>
decltype(auto) in_old_api(const Action& action) {
  return in_api(FrontEnd::inference_engine_cpp, action);
}

[[noreturn]] void refuse_empty(const char* what);

/// What a handle points to. One that was made by its default constructor has nothing.
template <class T>
T& required(const std::shared_ptr<T>& pointer, const char* what) {
  if (!pointer) refuse_empty(what);
  return *pointer;
}

/// These APIs have no place for notices, so they go to stderr.
void print_notice(const std::string& text);

}  // namespace brink::compat
