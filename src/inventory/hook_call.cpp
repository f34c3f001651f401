#include "inventory/hook_call.hpp"

#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

HookCall HookCall::parse(const Strings& arguments) {
  const auto usage = [] {
    return Error("usage: gpuslot-hook prestart|precreate|poststop [--lease ID] [--gpu REQUEST]...", Exit::usage);
  };
  if (arguments.size() < 2 || arguments.size() % 2 != 0) throw usage();
  HookCall call{arguments[1]};
  if (!contains(std::array{"prestart", "precreate", "poststop"}, call.stage)) throw usage();
  for (std::size_t option = 2; option < arguments.size(); option += 2) {
    if (arguments[option] == "--gpu") {
      call.requests.push_back(arguments[option + 1]);
    } else if (arguments[option] == "--lease") {
      call.lease = arguments[option + 1];
    } else {
      throw usage();
    }
  }
  return call;
}

Json HookCall::entry(const std::string& path) const {
  Strings arguments{hook_program, stage};
  if (!lease.empty()) arguments.insert(arguments.end(), {"--lease", lease});
  for (const auto& request : requests) arguments.insert(arguments.end(), {"--gpu", request});
  // With no env of its own, a hook may be given the image's, LD_PRELOAD and all.
  return {{"path", path}, {"args", arguments}, {"env", Strings{"LC_ALL=C"}}};
}

}  // namespace gpuslot
