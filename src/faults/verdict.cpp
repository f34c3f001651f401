#include "faults/verdict.hpp"

#include <functional>

#include "faults/examination.hpp"
#include "inventory/store.hpp"
#include "observe/card.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

bool wants_probe(const HealthSettings& health, bool failed) {
  return health.after_job == AfterJob::always || (health.after_job == AfterJob::failure && failed);
}

Verdict get_verdict(const Inventory& inventory, const Lease& lease, Examination examination) {
  std::string obstacle = "the health service is not running. See: gpuslot doctor";
  try {
    const HealthRequest request{examination, lease.id};
    if (auto verdict = ask_health_service(
            request, std::chrono::seconds(20) + inventory.settings.health.time_to_probe(lease.held.slots.size())))
      return *verdict;
  } catch (const Error& error) {
    obstacle = error.what();
  }
  if (is_real_root()) return examine_holder(lease, examination, Probe::Role::jobs_probe);
  Verdict verdict{report_faults(inventory, lease, examination)};
  const auto has_probe = [&](const Slot* slot) { return !inventory.probe_of(*slot).empty(); };
  if (!verdict.is_faulty() && examination != Examination::look &&
      std::ranges::any_of(inventory.slots_of(inventory.find(lease.held.gpus)), has_probe)) {
    verdict.notes.push_back("the GPU was not probed: " + obstacle);
  }
  return verdict;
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

Strings Verdict::lines() const {
  Strings all = mapped(messages, [](const std::string& message) { return "kernel: " + message; });
  all.insert(all.end(), notes.begin(), notes.end());
  all.insert(all.end(), faults.begin(), faults.end());
  return all;
}

bool needs_verdict(const Inventory& inventory, const Lease& lease, bool failed) {
  return failed || inventory.settings.health.after_job == AfterJob::always ||
         std::ranges::any_of(inventory.find(lease.held.gpus),
                             [&](std::size_t gpu) { return check_card(inventory.gpus[gpu]).state != State::free; });
}

Verdict verdict_after(const Lease& lease, bool failed) {
  return without_throwing([&](const Inventory& inventory) {
    return get_verdict(inventory, lease,
                       wants_probe(inventory.settings.health, failed) ? Examination::after : Examination::look);
  });
}

Verdict verdict_before(const Lease& lease) {
  return without_throwing(
      [&](const Inventory& inventory) { return get_verdict(inventory, lease, Examination::before); });
}

}  // namespace gpuslot
