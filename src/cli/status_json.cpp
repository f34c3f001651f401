#include "cli/shown_host.hpp"
#include "cli/trespassers.hpp"
#include "confine/processes.hpp"
#include "leases/command.hpp"
#include "observe/foreign.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot::cli {
namespace {

Json readings_json(const Inventory& inventory, const Slot& slot, const Readings& readings) {
  const auto bytes = [](const std::optional<double>& value) {
    return value ? Json(static_cast<std::int64_t>(*value)) : Json();
  };
  return mapped(slot.gpus, [&](std::size_t gpu) {
    const auto found = readings.find(inventory.gpus[gpu].id.card());
    const Reading reading = found == readings.end() ? Reading{} : found->second;
    return Json{{"gpu", inventory.gpus[gpu].id.str()},
                {"busy_ratio", reading.busy},
                {"memory_used_bytes", bytes(reading.memory_used)},
                {"memory_total_bytes", bytes(reading.memory_total)},
                {"temperature_celsius", reading.celsius}};
  });
}

Json holder_json(const std::string& id, const Holder& holder, const Needs& needs, Duration age) {
  return {{"holder", holder.describe(id)},
          {"kind", kind_name(holder.kind)},
          {"name", text_or_null(holder.name)},
          {"container", text_or_null(holder.container)},
          {"job", Json()},
          {"user", user_name(holder.uid)},
          {"uid", holder.uid},
          {"pid", holder.processes.main.pid != 0 ? Json(holder.processes.main.pid) : Json()},
          {"requests", needs.requests},
          {"vram_bytes", needs.vram != 0 ? Json(needs.vram) : Json()},
          {"age_seconds", in_seconds(std::max(age, Duration(0)))}};
}

Json lease_json(const Lease& lease, Duration now) {
  Json json = holder_json(lease.id, lease.holder, lease.needs, now - lease.since);
  json["job"] = text_or_null(lease.job());
  json["command"] = text_or_null(command_of(lease));
  json["isolation"] = isolation_name(lease.isolation);
  json["id"] = lease.id;
  json["seconds_left"] =
      lease.ends && now != Duration(0) ? Json(in_seconds(std::max(*lease.ends - now, Duration(0)))) : Json();
  json["stuck"] = Json::array();
  json["leftovers"] = Json::array();
  for (const Process& process : remaining_processes(lease)) {
    json[is_stuck(process.pid) ? "stuck" : "leftovers"].push_back(
        {{"pid", process.pid}, {"name", read_proc(process.pid, "comm").value_or("")}});
  }
  return json;
}

Json waiter_json(const Waiter& waiter, const Outlook& outlook, Duration now) {
  Json json = holder_json(waiter.id, waiter.holder, waiter.needs, now - waiter.since);
  json["command"] = text_or_null(command_of(waiter));
  json["stopped"] = waiter.paused && waiter.after.empty();
  json["id"] = waiter.id;
  json["reason"] = outlook.reason;
  json["starts_in_seconds"] =
      outlook.start && now != Duration(0) ? Json(in_seconds(std::max(*outlook.start - now, Duration(0)))) : Json();
  return json;
}

}  // namespace

Json status_json(const ShownHost& host, const Readings& readings, Duration now) {
  const Overview overview = host.overview();
  const auto slot_json = [&](const Slot& slot) {
    const SlotStatus status = overview.status(slot);
    const auto since = host.since(slot, status);
    const auto with_idle = [&](const Lease* lease) {
      Json json = lease_json(*lease, now);
      const IdleTime use = now == Duration(0) ? IdleTime{} : host.measured(*lease).idle_time;
      json["idle"] = use.is_busy || use.idle_since ? Json(!use.is_busy) : Json();
      json["idle_seconds"] = use.idle_since ? Json(in_seconds(now - *use.idle_since)) : Json();
      const auto& share = host.measured(*lease).share;
      json["vram_used_bytes"] = share && now != Duration(0) ? Json(share->used) : Json();
      return json;
    };
    return Json{{"name", slot.name},
                {"state", state_name(status.state)},
                {"reason", text_or_null(status.reason)},
                {"since", since ? Json(format_time(*since)) : Json()},
                {"holders", mapped(status.holders, with_idle)},
                {"shares", slot.shares},
                {"gpus", mapped(slot.gpus, [&](std::size_t gpu) { return host.inventory.gpus[gpu].id.str(); })},
                {"foreign_pids", host.foreign_pids(slot)},
                {"trespassers", mapped(trespassers_on(slot, host.trespassers), trespasser_json)},
                {"readings", readings_json(host.inventory, slot, readings)}};
  };
  Json waiting = Json::array();
  for (std::size_t index = 0; index < host.queue.size(); ++index)
    waiting.push_back(waiter_json(host.queue[index], host.outlooks[index], now));
  return {{"slots", mapped(host.inventory.slots, slot_json)}, {"waiting", waiting}, {"rules", host.rules()}};
}

}  // namespace gpuslot::cli
