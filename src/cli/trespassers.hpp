// Trespassers, as `status`, `metrics` and `verdict` show them.
#pragma once

#include "leases/foreign_process.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot::cli {

inline ForeignProcesses trespassers_on(const Slot& slot, const ForeignProcesses& all) {
  return without(all, [&](const ForeignProcess& each) { return !contains(each.slots, slot.name); });
}

inline Json trespasser_json(const ForeignProcess& trespasser) {
  return {{"pid", trespasser.process.pid},
          {"user", trespasser.uid ? Json(user_name(*trespasser.uid)) : Json()},
          {"uid", trespasser.uid},
          {"command", trespasser.command}};
}

}  // namespace gpuslot::cli
