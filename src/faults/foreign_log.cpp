#include "faults/foreign_log.hpp"

#include "faults/notices.hpp"
#include "leases/foreign_spells.hpp"
#include "leases/log.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// The most spells of foreign use that are tracked at once. The service keeps a descriptor open for each spell.
constexpr std::size_t most_spells = 256;

/// Returns the foreign processes that use free GPUs, each with only its free GPUs. On a leased GPU, a foreign process
/// is a trespasser instead.
ForeignProcesses users_of_free_gpus(const Inventory& inventory, const ForeignUse& use) {
  ForeignProcesses found;
  for (const ForeignProcess& process : use.processes) {
    const Selection free = without(inventory.find(process.gpus), [&](std::size_t gpu) {
      return std::ranges::any_of(use.leases, [&](const Lease& lease) {
        return lease.is_logged() && contains(held_gpus(inventory, lease), gpu);
      });
    });
    if (!free.empty()) found.push_back(on_gpus(process, inventory, free));
  }
  return found;
}

}  // namespace

void log_foreign_use(const Inventory& inventory, const ForeignUse& use, const Selection& surely_searched) {
  const ForeignProcesses users = users_of_free_gpus(inventory, use);
  if (users.empty() && (surely_searched.empty() || !exists(paths::foreign_use))) return;
  with_news_lock([&] {
    std::vector<ForeignSpell> spells = read_foreign_spells();
    const Duration now = uptime();
    std::erase_if(spells, [&](const ForeignSpell& spell) {
      const auto is_it = [&](const ForeignProcess& each) { return each.is_same(spell.user); };
      const auto was_searched = [&](std::size_t gpu) { return contains(surely_searched, gpu); };
      // A process that has exited is left to the service, which knows the exact moment of the exit.
      if (std::ranges::any_of(use.processes, is_it) || !is_alive(spell.user.process) ||
          !std::ranges::all_of(inventory.find(spell.user.gpus), was_searched))
        return false;
      record(end_of(spell, spell.last_seen));
      return true;
    });
    for (const ForeignProcess& user : users) {
      const auto known =
          std::ranges::find_if(spells, [&](const ForeignSpell& each) { return each.user.is_same(user); });
      if (known != spells.end()) {
        known->last_seen = now;
        for (const GpuId& gpu : user.gpus) add_once(known->user.gpus, gpu);
        for (const auto& slot : user.slots) add_once(known->user.slots, slot);
      } else if (spells.size() < most_spells && is_alive(user.process)) {
        spells.push_back({user, now, now});
        record(foreign_event(EventType::foreign, user));
      }
    }
    store_foreign_spells(spells);
  });
}

void log_ended_foreign_use(bool is_just_now) {
  with_news_lock([&] {
    store_foreign_spells(without(read_foreign_spells(), [&](const ForeignSpell& spell) {
      if (is_alive(spell.user.process)) return false;
      record(end_of(spell, is_just_now ? uptime() : spell.last_seen));
      return true;
    }));
  });
}

}  // namespace gpuslot
