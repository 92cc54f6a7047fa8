#pragma once

#include <new>

#include "base/errors.h"

namespace brink {

/// Calls `action`. Whatever it throws leaves as an Error that begins with `path`.
template <class Action>
decltype(auto) in_file(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(path + ":")) throw;
    throw with_context(error, path);
  } catch (const std::bad_alloc&) {
    throw Unsupported("{}: there is not enough memory", path);
  } catch (const std::exception& error) {
    throw InternalError("{}: brink failed unexpectedly: {}", path, error.what());
  }
}

}  // namespace brink
