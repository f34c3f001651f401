// The CDI specification's rules for names, which slots and `kind` must keep.
#pragma once

#include <cctype>

#include "sys/text.hpp"

namespace gpuslot {

inline bool is_cdi_device_name(std::string_view name) {
  return !name.empty() && is_made_of(name, "_-.:") && is_made_of(name.substr(0, 1), "") &&
         is_made_of(name.substr(name.size() - 1), "");
}

/// Returns whether `kind` has the form "vendor.com/gpu". A part of one letter is refused, as it makes podman 4.3 crash.
inline bool is_cdi_kind(std::string_view kind, bool dots_in_class = false) {
  const auto is_part = [](const std::string& part, std::string_view others) {
    return part.size() > 1 && std::isalpha(static_cast<unsigned char>(part[0])) != 0 && is_cdi_device_name(part) &&
           is_made_of(part, others);
  };
  const Strings parts = split(kind, '/');
  return parts.size() == 2 && is_part(parts[0], "_-.") && is_part(parts[1], dots_in_class ? "_-." : "_-");
}

}  // namespace gpuslot
