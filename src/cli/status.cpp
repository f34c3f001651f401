#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "cli/trespassers.hpp"
#include "client/connection.hpp"
#include "confine/processes.hpp"
#include "faults/fault_log.hpp"
#include "faults/trespass_watch.hpp"
#include "leases/command.hpp"
#include "observe/foreign.hpp"
#include "observe/readings.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot::cli {
namespace {

struct ShownHost : HostStatus {
  ForeignProcesses trespassers;
  std::map<std::string, Duration> logged_faults;  ///< only if a slot needs them

  /// The time since 1970 at which the slot became offline, unhealthy or missing, if that is known.
  [[nodiscard]] std::optional<Duration> since(const Slot& slot, const SlotStatus& status) const {
    const auto logged = logged_faults.find(slot.name);
    const bool is_faulty = status.state == State::unhealthy || status.state == State::missing;
    return !status.since && is_faulty && logged != logged_faults.end() ? logged->second : status.since;
  }

  /// What the service last found of its use. A job is measured for all that is inside it.
  [[nodiscard]] const IdleTime& use_of(const Lease& lease) const {
    const auto job = std::ranges::find(leases, lease.nesting.counted_in, &Lease::id);
    return job != leases.end() && is_inside(lease, *job, leases) ? job->idle_time : lease.idle_time;
  }
};

/// Of the slot's cards together: the busiest and the hottest, and the sum of their memory.
Reading reading_of(const Inventory& inventory, const Slot& slot, const Readings& readings) {
  Reading all;
  for (const auto& [card, reading] : readings) {
    if (!contains(inventory.slots_of(inventory.find({card})), &slot)) continue;
    all.busy = std::max(all.busy, reading.busy);
    all.celsius = std::max(all.celsius, reading.celsius);
    for (const auto bytes : {&Reading::memory_used, &Reading::memory_total}) {
      if (reading.*bytes) all.*bytes = (all.*bytes).value_or(0) + *(reading.*bytes);
    }
  }
  return all;
}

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

Row reading_cells(const Reading& reading, bool is_idle) {
  const auto gibibytes = [](double bytes) { return bytes / (1 << 30); };
  const std::string busy = reading.busy ? fmt::format("{:.0f}%", *reading.busy * 100) : "";
  return {is_idle ? Cell(busy.empty() ? "idle" : busy + " (idle)", Colour::yellow, "idle") : Cell(busy),
          reading.memory_used && reading.memory_total
              ? fmt::format("{:.1f}/{:.0f} GiB", gibibytes(*reading.memory_used), gibibytes(*reading.memory_total))
              : "",
          reading.celsius ? fmt::format("{:.0f} C", *reading.celsius) : ""};
}

Json holder_json(const Holder& holder, const Needs& needs, Duration age) {
  return {{"holder", holder.describe()},
          {"kind", kind_name(holder.kind)},
          {"name", text_or_null(holder.name)},
          {"container", text_or_null(holder.container)},
          {"job", Json()},
          {"user", user_name(holder.uid)},
          {"uid", holder.uid},
          {"pid", holder.processes.main.pid != 0 ? Json(holder.processes.main.pid) : Json()},
          {"requests", needs.requests},
          {"age_seconds", in_seconds(std::max(age, Duration(0)))}};
}

Json lease_json(const Lease& lease, Duration now) {
  Json json = holder_json(lease.holder, lease.needs, now - lease.since);
  json["holder"] = lease.describe();
  json["job"] = text_or_null(lease.job());
  json["command"] = text_or_null(command_of(lease));
  json["isolation"] = isolation_name(lease.isolation);
  json["id"] = lease.id;
  json["seconds_left"] =
      lease.ends && now != Duration(0) ? Json(in_seconds(std::max(*lease.ends - now, Duration(0)))) : Json();
  json["leftovers"] = json["stuck"] = Json::array();
  for (const Process& process : remaining_processes(lease)) {
    json[is_stuck(process.pid) ? "stuck" : "leftovers"].push_back(
        {{"pid", process.pid}, {"name", read_proc(process.pid, "comm").value_or("")}});
  }
  return json;
}

Json waiter_json(const Waiter& waiter, Duration now) {
  Json json = holder_json(waiter.holder, waiter.needs, now - waiter.since);
  json["command"] = text_or_null(command_of(waiter));
  json["stopped"] = waiter.paused;
  json["id"] = waiter.id;
  return json;
}

std::vector<pid_t> foreign_pids(const HostStatus& host, const Slot& slot) {
  std::vector<pid_t> pids;
  for (const std::size_t gpu : slot.gpus) {
    for (const pid_t pid : host.conditions[gpu].foreign_processes) add_once(pids, pid);
  }
  return pids;
}

Json as_json(const ShownHost& host, const Readings& readings, Duration now) {
  const Overview overview = host.overview();
  const auto slot_json = [&](const Slot& slot) {
    const SlotStatus status = overview.status(slot);
    const auto since = host.since(slot, status);
    const auto with_idle = [&](const Lease* lease) {
      Json json = lease_json(*lease, now);
      const IdleTime use = now == Duration(0) ? IdleTime{} : host.use_of(*lease);
      json["idle"] = use.is_busy || use.idle_since ? Json(!use.is_busy) : Json();
      json["idle_seconds"] = use.idle_since ? Json(in_seconds(now - *use.idle_since)) : Json();
      return json;
    };
    return Json{{"name", slot.name},
                {"state", state_name(status.state)},
                {"reason", text_or_null(status.reason)},
                {"since", since ? Json(format_time(*since)) : Json()},
                {"holders", mapped(status.holders, with_idle)},
                {"shares", slot.shares},
                {"gpus", mapped(slot.gpus, [&](std::size_t gpu) { return host.inventory.gpus[gpu].id.str(); })},
                {"foreign_pids", foreign_pids(host, slot)},
                {"trespassers", mapped(trespassers_on(slot, host.trespassers), trespasser_json)},
                {"readings", readings_json(host.inventory, slot, readings)}};
  };
  return {{"slots", mapped(host.inventory.slots, slot_json)},
          {"waiting", mapped(host.queue, [&](const Waiter& waiter) { return waiter_json(waiter, now); })}};
}

Colour colour_of(State state) {
  if (state == State::free) return Colour::green;
  if (state == State::leased) return Colour::blue;
  return state == State::offline || state == State::foreign || state == State::drained ? Colour::yellow : Colour::red;
}

Row holder_cells(const Holder& holder, Duration since) {
  const std::string brief = holder.name.empty() ? holder.container.substr(0, 12) : holder.name;
  return {{holder.describe(), Colour::none, brief}, user_name(holder.uid), format_duration(uptime() - since)};
}

Strings notes_on(const Lease& lease) {
  Strings notes;
  Strings leftovers;
  for (const Process& process : remaining_processes(lease)) {
    is_stuck(process.pid)
        ? notes.push_back(
              fmt::format("is held by {}, which has been killed but is stuck in the kernel", describe_process(process)))
        : leftovers.push_back(describe_process(process));
  }
  if (!leftovers.empty()) notes.push_back("has ended, and is held by its leftovers: " + join(leftovers, ", "));
  if (lease.is_run() && notes.empty() && !is_alive(lease.holder.processes.main))
    notes.emplace_back("has ended, and waits for what is inside it, for its verdict or for the service");
  return notes;
}

/// Whose the processes with no lease are.
Strings notes_on_strangers(const ShownHost& host, const Slot& slot) {
  Strings notes;
  std::vector<pid_t> others = foreign_pids(host, slot);
  for (const ForeignProcess& each : trespassers_on(slot, host.trespassers)) {
    notes.push_back(
        fmt::format("{} is trespassing. To end it: sudo gpuslot cancel {}", each.describe(), each.process.pid));
    std::erase(others, each.process.pid);
  }
  for (const pid_t pid : others) {
    const auto process = shares_pids_with_drivers() ? name_process(pid) : std::nullopt;
    if (process && process->uid) notes.push_back(process->describe() + " has no lease");
  }
  return notes;
}

std::string slots_text(const ShownHost& host, const Readings& readings) {
  const Overview overview = host.overview();
  std::vector<Row> rows{
      {"SLOT", "STATE", "HOLDER", "USER", "AGE", "ISOLATION", "BUSY", "MEMORY", "TEMP", "LEFT", "COMMAND", "ID"}};
  std::string reasons;
  for (const Slot& slot : host.inventory.slots) {
    const SlotStatus status = overview.status(slot);
    const Row start{slot.name, {state_name(status.state), colour_of(status.state)}};
    const Reading reading = reading_of(host.inventory, slot, readings);
    if (status.holders.empty()) {
      const Row end = reading_cells(reading, false);
      rows.push_back({start[0], start[1], "", "", "", "", end[0], end[1], end[2], "", "", ""});
    }
    for (const Lease* lease : status.holders) {
      const Row end = reading_cells(reading, host.use_of(*lease).idle_since.has_value());
      Row& row = rows.emplace_back(holder_cells(lease->holder, lease->since));
      row.insert(row.begin(), start.begin(), start.end());
      const std::string left = lease->ends ? format_duration(std::max(*lease->ends - uptime(), Duration(0))) : "";
      row.insert(row.end(), {isolation_name(lease->isolation), end[0], end[1], end[2], left, command_of(*lease),
                             lease->short_id()});
      for (const auto& note : notes_on(*lease))
        reasons += paragraph(fmt::format("{}: {} {}", slot.name, lease->short_id(), note));
    }
    // Each line is set off, so that a probe's output cannot pass for a row.
    for (const auto& line : split(status.reason, '\n')) reasons += paragraph(fmt::format("{}: {}", slot.name, line));
    if (const auto since = host.since(slot, status)) {
      reasons +=
          paragraph(fmt::format("{}: {} since {}, for {}", slot.name, state_name(status.state), format_time(*since),
                                format_duration(std::max(unix_time() - *since, Duration(0)))));
    }
    for (const auto& note : notes_on_strangers(host, slot))
      reasons += paragraph(fmt::format("{}: {}", slot.name, note));
  }
  return table(rows, {{"HOLDER", "COMMAND"}, {"TEMP", "ISOLATION", "MEMORY"}}) +
         (reasons.empty() ? "" : "\n" + reasons);
}

std::string as_text(const ShownHost& host, const Readings& readings) {
  if (host.inventory.slots.empty()) return "This host has no slots.\n";
  std::vector<Row> queue{{"WAITING", "USER", "FOR", "REQUEST", "PLACE", "COMMAND", "ID"}};
  for (const Waiter& waiter : host.queue) {
    const std::string requests = join(waiter.needs.requests, " ");
    Row& row = queue.emplace_back(holder_cells(waiter.holder, waiter.since));
    row.push_back(waiter.paused ? Cell(requests + " (stopped)", Colour::yellow, "(stopped)") : Cell(requests));
    row.insert(row.end(), {std::to_string(queue.size() - 1), command_of(waiter), waiter.id.substr(0, short_id_length)});
  }
  return fmt::format("{}{}", slots_text(host, readings),
                     host.queue.empty() ? "" : "\n" + table(queue, {{"WAITING", "REQUEST", "COMMAND"}}));
}

}  // namespace

void status(bool json, bool watch) {
  const bool redraw = watch && !json && isatty(STDOUT_FILENO) != 0;
  sync_with_service();
  std::optional<TableWatch> changes;
  if (watch) changes.emplace();
  Readings readings;
  std::optional<Duration> last_reading;
  for (Json shown;; changes.value().wait_until(uptime() + std::chrono::seconds(1))) {
    ShownHost host{observe_host()};
    host.trespassers = present_trespassers(host.inventory, host.conditions, host.leases);
    if (std::ranges::any_of(host.conditions, &Condition::fails_checks)) host.logged_faults = logged_faults();
    // A pipe gets a new report only when more than the ages and the readings has changed.
    const Json ageless = as_json(host, {}, Duration(0));
    if (ageless == shown && !redraw) continue;
    // Each reading asks a card's firmware, and the table may change many times a second.
    if (!last_reading || uptime() >= *last_reading + shortest_measure) {
      readings = take_readings(host.inventory);
      last_reading = uptime();
    }
    if (json) {
      print(dump_json(as_json(host, readings, uptime()), watch ? -1 : 2));
    } else {
      print((redraw ? "\x1b[H\x1b[2J" : shown.is_null() ? "" : "\n") + as_text(host, readings));
    }
    if (!watch) return;
    shown = ageless;
  }
}

}  // namespace gpuslot::cli
