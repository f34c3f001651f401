#include "faults/verdict.hpp"

#include <functional>

#include "faults/examination.hpp"
#include "faults/slot_probe.hpp"
#include "faults/trespass.hpp"
#include "inventory/store.hpp"
#include "observe/card.hpp"
#include "observe/marks.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

Examination examination_after(const HealthSettings& health, bool failed) {
  if (health.after_job == AfterJob::never) return Examination::look;
  return failed ? Examination::after : health.after_job == AfterJob::always ? Examination::routine : Examination::look;
}

/// Has the kernel's new records counted. The service has read all the older ones already, which makes that quick.
bool may_be_resetting(const Inventory& inventory, const Selection& gpus) {
  if (const auto news = attempt([] { return ask_health_service({Examination::news, "all"}, time_to_reset).value(); }))
    return news->busy;
  if (!is_real_root()) return false;
  KernelLog log;
  log.count(inventory);
  return log.is_resetting(inventory, gpus);
}

Verdict get_verdict(const Inventory& inventory, const Lease& lease, Examination examination) {
  std::string obstacle = "the health service is not running. See: gpuslot doctor";
  try {
    const HealthRequest request{examination, lease.id};
    if (auto verdict = ask_health_service(
            request, time_for_verdict(inventory, examination == Examination::look ? 0 : lease.held.gpus.size())))
      return *verdict;
  } catch (const Error& error) {
    obstacle = error.what();
  }
  if (is_real_root()) return examine_holder(lease, examination, true).verdict;
  Verdict verdict{report_faults(inventory, lease, examination)};
  verdict.trespassers = trespassers_of(lease, look_for_trespass(inventory, held_gpus(inventory, lease)));
  if (!verdict.is_faulty() && examination != Examination::look &&
      inventory.has_probe(inventory.find(lease.held.gpus))) {
    verdict.notes.push_back("the GPU was not probed: " + obstacle);
  }
  return verdict;
}

bool needs_verdict(const Inventory& inventory, const Lease& lease, bool failed) {
  if (failed || inventory.settings.health.after_job == AfterJob::always) return true;
  const Selection gpus = inventory.find(lease.held.gpus);
  return attempt([&] {
           return std::ranges::any_of(
                      gpus, [&](std::size_t gpu) { return check_card(inventory.gpus[gpu]).state != State::free; }) ||
                  may_be_resetting(inventory, gpus) || unhealthy_mark(inventory, gpus);
         })
      .value_or(true);
}

/// What goes wrong here is neither the job's fault nor the card's.
Verdict without_throwing(const std::function<Verdict(const Inventory&)>& get) {
  try {
    return get(load_inventory());
  } catch (const std::exception& error) {
    return {.notes = {fmt::format("the GPU was not examined: {}", error.what())}};
  }
}

}  // namespace

Strings Verdict::trespass_lines() const {
  constexpr std::size_t most_named = 8;
  Strings all = mapped(trespassers, [](const ForeignProcess& each) {
    return fmt::format("{} has trespassed on {} during this lease", each.describe(), join(each.slots, ", "));
  });
  if (all.size() <= most_named) return all;
  all.resize(most_named);
  all.push_back(fmt::format("so have {} more. See: gpuslot log --event trespass", trespassers.size() - most_named));
  return all;
}

Strings Verdict::lines() const {
  Strings all = mapped(messages, [](const std::string& message) { return "kernel: " + message; });
  all.insert(all.end(), notes.begin(), notes.end());
  std::ranges::move(trespass_lines(), std::back_inserter(all));
  all.insert(all.end(), faults.begin(), faults.end());
  return all;
}

Verdict verdict_if_needed(const Inventory& inventory, const Lease& lease, bool failed) {
  return needs_verdict(inventory, lease, failed) ? verdict_after(lease, failed)
                                                 : Verdict{.trespassers = read_sightings(lease)};
}

Verdict verdict_after(const Lease& lease, bool failed) {
  return without_throwing([&](const Inventory& inventory) {
    return get_verdict(inventory, lease, examination_after(inventory.settings.health, failed));
  });
}

Verdict verdict_before(const Lease& lease) {
  return without_throwing(
      [&](const Inventory& inventory) { return get_verdict(inventory, lease, Examination::before); });
}

}  // namespace gpuslot
