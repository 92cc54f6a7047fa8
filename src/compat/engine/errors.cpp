#include "compat/engine/errors.h"

#include <cstdio>

#include "openvino/core/except.hpp"

namespace brink::compat {

std::exception_ptr translated(FrontEnd api, const std::exception_ptr& thrown) {
  if (!thrown) return nullptr;
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    std::string text = error.what();
    for (const Remedy& remedy : error.remedies()) {
      const std::string plain = to_string(remedy);
      const std::string own = in_words_of(api, remedy);
      for (size_t at = text.find(plain); at != std::string::npos; at = text.find(plain, at + own.size())) {
        text.replace(at, plain.size(), own);
      }
    }
    if (error.kind() == Error::Kind::cancelled) return std::make_exception_ptr(ov::Cancelled(text));
    return std::make_exception_ptr(ov::Exception(text));
  } catch (...) {
    return thrown;
  }
}

void refuse_empty(const char* what) {
  throw ov::Exception(format("the {} is empty: it was never given a value", what));
}

void print_notice(const std::string& text) { std::fprintf(stderr, "brink: %s\n", text.c_str()); }

}  // namespace brink::compat
