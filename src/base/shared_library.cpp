#include "base/shared_library.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/errors.h"
#include "base/files/file_ledger.h"

namespace brink {
namespace {

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return text ? text.get() : symbol;
}

/// The loader's complaint about `name`, in plain words.
std::string explain_load_failure(std::string message, const std::string& name, bool is_path) {
  const bool concerns_itself = message.starts_with(name + ": ");
  if (concerns_itself) message.erase(0, name.size() + 2);
  const auto mentions = [&](std::string_view words) { return message.find(words) != std::string::npos; };

  constexpr std::string_view kUndefined = "undefined symbol: ";
  if (mentions(kUndefined)) {
    const std::string symbol = split(message.substr(message.find(kUndefined) + kUndefined.size()), ',').front();
    return format(
        "it uses the symbol '{}', which is missing\n  hint: link it with the library that defines the symbol; "
        "-Wl,--no-undefined finds this as it is built",
        demangled(symbol));
  }
  if (mentions("cannot open shared object file: No such file")) {
    if (!concerns_itself) {
      return format("it needs {}, which was not found\n  hint: install that, or add its folder to LD_LIBRARY_PATH",
                    split(message, ':').front());
    }
    // The loader passes over a library for another processor as if it were not there.
    return is_path ? "it was built for another kind of processor" : "it is not installed";
  }
  if (concerns_itself && (mentions("invalid ELF header") || mentions("file too short"))) {
    return "it is not a shared library\n  hint: give the .so file, built with -shared -fPIC";
  }
  return message;
}

}  // namespace

SharedLibrary::SharedLibrary(std::string path, const std::string& loader_name) : path_(std::move(path)) {
  void* handle = dlopen(loader_name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) {
    const char* message = dlerror();
    const bool is_path = loader_name.find('/') != std::string::npos;
    throw IoError("{}: cannot be loaded: {}", path_,
                  explain_load_failure(message != nullptr ? message : "", loader_name, is_path));
  }
  handle_.reset(handle, dlclose);
}

SharedLibrary SharedLibrary::open(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw IoError("{}: cannot be loaded: {}", path, std::strerror(errno));
  if (!S_ISREG(status.st_mode)) throw IoError("{}: cannot be loaded: it is not a file", path);
  note_read(path);
  return {path, path.find('/') == std::string::npos ? "./" + path : path};
}

SharedLibrary SharedLibrary::search(const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos) return open(name);
  return {name, name};
}

void* SharedLibrary::address_of(const char* symbol) const { return dlsym(handle_.get(), symbol); }

void SharedLibrary::throw_missing(const char* symbol) const {
  throw Unsupported("{}: the library does not export '{}'", path_, symbol);
}

}  // namespace brink
