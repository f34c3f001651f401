#pragma once

#include <optional>
#include <type_traits>

#include "sys/error.hpp"

namespace gpuslot {

/// The failure of a call to a library's function.
class LibraryError : public Error {
 public:
  LibraryError(const std::string& cause, std::optional<int> returned) : Error(cause), status(returned) {}
  std::optional<int> status;  ///< what the function returned; nullopt if the library has no such function
};

/// Declares a function of a vendor's library, by the types of its parameters and its name.
template <typename... Parameters>
struct LibraryFunction {
  const char* name;
};

/// A vendor's shared library, whose functions return 0 for success. A library is never unloaded.
class Library {
 public:
  /// Loads the first of the named libraries that can be loaded. Returns nullopt if none can.
  static std::optional<Library> load(const Strings& names);

  /// Calls a function. Throws LibraryError if the library lacks the function, or if the call fails.
  template <typename... Parameters>
  void call(LibraryFunction<Parameters...> declared, std::type_identity_t<Parameters>... arguments) const {
    const int status = function<int(Parameters...)>(declared.name)(arguments...);
    if (status != 0) throw LibraryError(fmt::format("{} gives error {}", declared.name, status), status);
  }

  /// Looks up a function, for one that does not report by returning 0 for success. Throws LibraryError if the library
  /// lacks the function.
  template <typename Function>
  [[nodiscard]] Function* function(const char* name) const {
    return reinterpret_cast<Function*>(find(name));
  }

 private:
  explicit Library(void* handle) : handle_(handle) {}
  [[nodiscard]] void* find(const char* name) const;

  void* handle_;
};

/// Returns the paths of the shared libraries in this process, and the path of its dynamic loader.
Strings loaded_libraries();

}  // namespace gpuslot
