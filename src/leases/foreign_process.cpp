#include "leases/foreign_process.hpp"

#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {

bool ForeignProcess::is_same(const ForeignProcess& other) const {
  // Each time namespace sees a different start time for one process, so start times count only within a namespace.
  return process.pid == other.process.pid && process.pidfs_id == other.process.pidfs_id &&
         (process.start == other.process.start || process.time_namespace != other.process.time_namespace);
}

std::string ForeignProcess::describe() const {
  return fmt::format("process {} ({}) of {}", process.pid, command, uid ? user_name(*uid) : "another user");
}

Json foreign_process_json(const ForeignProcess& process) {
  return {{"process", process.process},
          {"uid", process.uid},
          {"command", process.command},
          {"slots", process.slots},
          {"gpus", process.gpus}};
}

ForeignProcess parse_foreign_process(const Json& json) {
  return {json.at("process").get<ProcessId>(), json.at("uid").get<std::optional<uid_t>>(), json.at("command"),
          json.at("slots").get<Strings>(), json.at("gpus").get<std::vector<GpuId>>()};
}

void add_foreign_process(ForeignProcesses& list, const ForeignProcess& process) {
  if (std::ranges::none_of(list, [&](const ForeignProcess& other) { return other.is_same(process); }))
    list.push_back(process);
}

Event foreign_event(EventType type, const ForeignProcess& process) {
  return {.type = type,
          .message = process.describe(),
          .user = process.uid ? local_user_name(*process.uid) : "",
          .slots = process.slots,
          .gpus = mapped(process.gpus, std::mem_fn(&GpuId::str)),
          .pid = process.process.pid,
          .command = process.command};
}

}  // namespace gpuslot
