#pragma once

#include <optional>
#include <type_traits>

#include "sys/error.hpp"

namespace gpuslot {

/// A call of a library's function that has failed.
class LibraryError : public Error {
 public:
  LibraryError(const std::string& cause, std::optional<int> returned) : Error(cause), status(returned) {}
  std::optional<int> status;  ///< nothing if the library has no such function
};

/// Declares a function of a vendor's library, by the types of its parameters and its name.
template <typename... Parameters>
struct LibraryFunction {
  const char* name;
};

/// A vendor's shared library, whose functions return 0 for success. It is never unloaded.
class Library {
 public:
  /// The first of these that can be loaded.
  static std::optional<Library> load(const Strings& names);

  /// Throws LibraryError if there is no such function, or it fails.
  template <typename... Parameters>
  void call(LibraryFunction<Parameters...> declared, std::type_identity_t<Parameters>... arguments) const {
    const int status = function<int(Parameters...)>(declared.name)(arguments...);
    if (status != 0) throw LibraryError(fmt::format("{} gives error {}", declared.name, status), status);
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
