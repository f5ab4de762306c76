#pragma once

#include <memory>
#include <string>

#include <inlay/result.hpp>

namespace inlay::detail::platform {

/// Code that is found at run time. Copies share it.
class SharedLibrary {
 public:
  /// It is closed with the last copy. The library path is not searched.
  static Result<SharedLibrary> open_file(const std::string& path);
  /// By name, along the library path. It is never closed: drivers keep threads and exit handlers that would
  /// outlive their code.
  static Result<SharedLibrary> open_installed(const char* name);
  /// The program, with all that it has linked.
  static SharedLibrary process();

  /// Null if there is none.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }
  /// Keeps it open. The address is the same for every path to one library.
  const std::shared_ptr<void>& handle() const { return handle_; }

 private:
  explicit SharedLibrary(std::shared_ptr<void> handle) : handle_(std::move(handle)) {}
  void* symbol(const char* name) const;

  std::shared_ptr<void> handle_;
};

}  // namespace inlay::detail::platform
