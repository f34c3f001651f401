#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "health/nvml.hpp"
#include "inventory/store.hpp"
#include "leases/overview.hpp"
#include "leases/sleeper.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

Json claim_json(const Claim& claim, Duration now) {
  const auto known = [&](const Json& value) { return claim.damaged ? Json() : value; };
  Json json{
      {"holder", claim.holder()},         {"kind", known(kind_name(claim.kind))},
      {"name", text_or_null(claim.name)}, {"container", text_or_null(claim.container)},
      {"job", text_or_null(claim.job())}, {"user", known(user_name(claim.uid))},
      {"uid", known(claim.uid)},          {"pid", claim.processes.front().pid},
      {"requests", claim.requests},       {"age_seconds", known(in_seconds(std::max(now - claim.since, Duration(0))))}};
  if (claim.ticket == 0) json["isolation"] = claim.isolation;
  return json;
}

Json as_json(const Inventory& inventory, const Claims& claims, const Overview& overview, Duration now) {
  const auto slot_json = [&](const Slot& slot) {
    const SlotStatus status = overview.status(slot);
    std::vector<pid_t> foreign;
    for (const std::size_t gpu : slot.gpus) {
      for (const pid_t pid : overview.condition(gpu).processes) add_once(foreign, pid);
    }
    return Json{{"name", slot.name},
                {"state", state_name(status.state)},
                {"reason", text_or_null(status.reason)},
                {"holders", mapped(status.holders, [&](const Claim* lease) { return claim_json(*lease, now); })},
                {"shares", slot.shares},
                {"gpus", mapped(slot.gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id.str(); })},
                {"foreign_pids", foreign}};
  };
  return {{"slots", mapped(inventory.slots, slot_json)},
          {"waiting", mapped(claims.queue, [&](const Claim& waiter) { return claim_json(waiter, now); })}};
}

Colour colour_of(State state) {
  if (state == State::free) return Colour::green;
  if (state == State::leased) return Colour::blue;
  return state == State::offline || state == State::foreign ? Colour::yellow : Colour::red;
}

std::string as_text(const Inventory& inventory, const Claims& claims, const Overview& overview) {
  if (inventory.slots.empty()) return "This host has no slots.\n";
  const auto describe = [](const Claim& claim) -> Row {
    if (claim.damaged) return {claim.holder(), "", ""};
    return {claim.holder(), user_name(claim.uid), format_duration(uptime() - claim.since)};
  };
  std::vector<Row> rows{{"SLOT", "STATE", "HOLDER", "USER", "AGE", "ISOLATION"}};
  std::string reasons;
  for (const Slot& slot : inventory.slots) {
    const SlotStatus status = overview.status(slot);
    const Row start{slot.name, {state_name(status.state), colour_of(status.state)}};
    if (status.holders.empty()) rows.push_back({start[0], start[1], "", "", "", ""});
    for (const Claim* lease : status.holders) {
      Row& row = rows.emplace_back(describe(*lease));
      row.insert(row.begin(), start.begin(), start.end());
      row.emplace_back(lease->isolation);
    }
    // Each line is set off, so that a probe's output cannot pass for a row.
    for (const auto& line : split(status.reason, '\n')) reasons += slot.name + ": " + printable(line) + "\n";
  }
  std::vector<Row> queue{{"WAITING", "USER", "FOR", "REQUEST"}};
  for (const Claim& waiter : claims.queue)
    queue.emplace_back(describe(waiter)).emplace_back(join(waiter.requests, " "));
  return table(rows) + (reasons.empty() ? "" : "\n" + reasons) + (claims.queue.empty() ? "" : "\n" + table(queue));
}

}  // namespace

int status(bool json, bool watch) {
  const Table table(Table::Access::read);
  const bool redraw = watch && !json && isatty(STDOUT_FILENO) != 0;
  Sleeper sleeper;
  for (Json shown;; sleeper.sleep({.whole_table = true, .time = uptime() + std::chrono::seconds(1)})) {
    const Inventory inventory = load_inventory();
    const Claims claims = table.read();
    const Overview overview(inventory, claims, Overview::Detail::to_show, ask_nvml(inventory));
    // A pipe gets a new report only when more than the ages has changed.
    const Json ageless = as_json(inventory, claims, overview, Duration(0));
    if (ageless == shown && !redraw) continue;
    if (json) {
      print(dump_json(as_json(inventory, claims, overview, uptime()), watch ? -1 : 2));
    } else {
      print((redraw ? "\x1b[H\x1b[2J" : shown.is_null() ? "" : "\n") + as_text(inventory, claims, overview));
    }
    if (!watch) return 0;
    shown = ageless;
  }
}

}  // namespace gpuslot::cli
