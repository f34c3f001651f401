#include "inventory/hook_call.hpp"

#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

HookCall HookCall::parse(const Strings& arguments) {
  const auto usage = [] {
    return Error("usage: gpuslot-hook prestart|precreate|poststop|vendor [--OPTION VALUE]... [-- COMMAND]",
                 Exit::usage);
  };
  if (arguments.size() < 2) throw usage();
  HookCall call{arguments[1]};
  if (!contains(std::array<std::string_view, 4>{"prestart", "precreate", "poststop", vendor_stage}, call.stage))
    throw usage();
  for (auto word = arguments.begin() + 2; word != arguments.end(); word += 2) {
    if (word + 1 == arguments.end()) throw usage();
    const std::string& value = word[1];
    if (*word == "--") {
      call.command.assign(word + 1, arguments.end());
      break;
    }
    if (*word == "--gpu") {
      call.requests.push_back(value);
    } else if (*word == "--lease") {
      call.lease = value;
    } else if (*word == "--keep") {
      call.kept.push_back(value);
    } else if (*word == "--unleased" && value == "deny") {
      call.deny_unleased = true;
    } else if (*word == "--profile") {
      call.profile = value;
    } else {
      throw usage();
    }
  }
  const bool has_command = !call.command.empty();
  const bool needs_command = call.stage == vendor_stage;
  if (has_command != needs_command || (call.deny_unleased && call.profile.empty())) throw usage();
  return call;
}

Json HookCall::entry(const std::string& path) const {
  Strings arguments{hook_program, stage};
  if (!lease.empty()) arguments.insert(arguments.end(), {"--lease", lease});
  for (const auto& request : requests) arguments.insert(arguments.end(), {"--gpu", request});
  for (const auto& node : kept) arguments.insert(arguments.end(), {"--keep", node});
  if (deny_unleased) arguments.insert(arguments.end(), {"--unleased", "deny", "--profile", profile});
  if (!command.empty()) arguments.emplace_back("--");
  arguments.insert(arguments.end(), command.begin(), command.end());
  // A hook with no env of its own may be given the image's variables, including LD_PRELOAD.
  return {{"path", path}, {"args", arguments}, {"env", Strings{"LC_ALL=C"}}};
}

Strings profile_mount_options() { return {"bind", "ro", "nosuid", "nodev", "noexec"}; }

}  // namespace gpuslot
