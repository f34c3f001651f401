// Tells at compile time whether one of gpuslot's declarations fits the vendor's own.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "sys/library.hpp"

namespace witness {

template <typename Ours, typename Theirs>
constexpr bool fits();

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool fits_function(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  if constexpr (sizeof...(Ours) == sizeof...(Theirs)) {
    return fits<OurResult, TheirResult>() && (fits<Ours, Theirs>() && ...);
  } else {
    return false;
  }
}

/// The generated source specialises this for each of our structs, with the vendor's struct of the same name.
template <typename Ours>
struct Twin {
  using Type = void;
};

/// Whether a value of the one type is passed and stored as one of the other is. An `int` may stand for an enum, `void*`
/// for a handle, and a 64-bit number for a handle that is a struct of just that.
template <typename Ours, typename Theirs>
constexpr bool fits() {
  using Their = std::remove_cv_t<Theirs>;
  using Our = std::remove_cv_t<Ours>;
  if constexpr (std::is_same_v<Our, Their>) {
    return true;
  } else if constexpr (std::is_pointer_v<Our> && std::is_pointer_v<Their>) {
    using OurTarget = std::remove_pointer_t<Our>;
    using TheirTarget = std::remove_pointer_t<Their>;
    if constexpr (std::is_void_v<OurTarget>) {
      return std::is_class_v<TheirTarget>;
    } else if constexpr (std::is_function_v<OurTarget>) {
      return fits_function(Our{}, Their{});
    } else {
      return fits<OurTarget, TheirTarget>();
    }
  } else if constexpr (std::is_same_v<Our, int>) {
    return std::is_enum_v<Their> && sizeof(Their) == sizeof(int);
  } else if constexpr (std::is_integral_v<Our>) {
    return requires(Their value) {
      requires std::is_same_v<decltype(value.handle), Our> && sizeof value == sizeof(Our);
    };
  } else {
    return std::is_same_v<typename Twin<Our>::Type, Their>;
  }
}

template <typename... Parameters, typename Function>
constexpr bool is_same_call(gpuslot::LibraryFunction<Parameters...> ours, std::string_view name, Function* /*theirs*/) {
  return ours.name == name &&
         fits_function(static_cast<int (*)(Parameters...)>(nullptr), static_cast<Function*>(nullptr));
}

}  // namespace witness
