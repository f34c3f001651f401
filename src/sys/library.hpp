#pragma once

#include <optional>

#include "sys/error.hpp"

namespace gpuslot {

/// A call of a library's function that has failed.
class LibraryError : public Error {
 public:
  LibraryError(const std::string& cause, std::optional<int> returned) : Error(cause), status(returned) {}
  std::optional<int> status;  ///< nothing if the library has no such function
};

/// A vendor's shared library, whose functions return 0 for success. It is never unloaded.
class Library {
 public:
  /// The first of these that can be loaded.
  static std::optional<Library> load(const Strings& names);

  /// Throws LibraryError if there is no such function, or it fails.
  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int status = reinterpret_cast<int (*)(Arguments...)>(find(name))(arguments...);
    if (status != 0) throw LibraryError(fmt::format("{} gives error {}", name, status), status);
  }

  /// For a function that reports in another way. Throws LibraryError if there is none of that name.
  template <typename Function>
  [[nodiscard]] Function* function(const char* name) const {
    return reinterpret_cast<Function*>(find(name));
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}
  [[nodiscard]] void* find(const char* name) const;

  void* handle_;
};

/// The paths of the shared libraries in this process, and of its loader.
Strings loaded_libraries();

}  // namespace gpuslot
