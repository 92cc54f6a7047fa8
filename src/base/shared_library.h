#pragma once

#include <memory>
#include <string>

namespace brink {

/// A library opened at run time. Its symbols stay private to it, and all that it needs is resolved as it opens, so a
/// missing symbol is an error here and not a crash later. Copies share it. Its code stays in memory until the process
/// ends, since drivers and frameworks leave threads and destructors behind.
class SharedLibrary {
 public:
  /// The file at `path`, never a library of that name elsewhere. Throws IoError with the path, the cause and a way out.
  static SharedLibrary open(const std::string& path);
  /// The library that the system's loader finds under a name such as "libOpenCL.so.1". Throws as open() does.
  static SharedLibrary search(const std::string& name);

  const std::string& path() const { return path_; }
  /// Whether both are one loaded library, however their paths were spelt.
  bool operator==(const SharedLibrary& other) const { return handle_ == other.handle_; }

  /// Null if the library does not export it.
  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }
  /// Throws Unsupported if the library does not export it.
  template <class Function>
  Function* get(const char* symbol) const {
    Function* function = find<Function>(symbol);
    if (function == nullptr) throw_missing(symbol);
    return function;
  }

 private:
  SharedLibrary(std::string path, const std::string& loader_name);
  void* address_of(const char* symbol) const;
  [[noreturn]] void throw_missing(const char* symbol) const;

  std::string path_;
  std::shared_ptr<void> handle_;
};

}  // namespace brink
