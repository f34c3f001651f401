// The arguments of our hooks. They are the only way to ask for a GPU: nothing in an image can add to them.
#pragma once

#include "sys/json.hpp"
#include "sys/text.hpp"

namespace gpuslot {

constexpr const char* hook_program = "gpuslot-hook";

/// gpuslot-hook STAGE [--lease ID] [--gpu REQUEST]...
struct HookCall {
  std::string stage;
  Strings requests;
  std::string lease;  ///< the one that precreate took

  /// From a whole argument list, the program's name first. Throws Exit::usage.
  static HookCall parse(const Strings& arguments);
  /// As an OCI hook: path, args and env.
  [[nodiscard]] Json entry(const std::string& path) const;
};

}  // namespace gpuslot
