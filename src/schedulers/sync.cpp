#include "schedulers/sync.hpp"

#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "schedulers/allocation.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr Duration between_looks = std::chrono::seconds(5);

/// Returns whether a process uses this GPU as a job of the scheduler's. A job that strays onto a GPU that it was not
/// given is in foreign use of that GPU.
bool is_schedulers_use(const Inventory& inventory, std::size_t gpu, pid_t pid, std::string_view scheduler) {
  const auto given = known_allocation_of(pid, inventory);
  if (given) return given->scheduler == scheduler && contains(inventory.find(given->gpus), gpu);
  // The process may have cleared its environment, or only its device cgroup may show which GPUs it has.
  return runs_under_scheduler(scheduler, pid);
}

}  // namespace

std::string reason_to_withhold(const HostStatus& host, std::size_t gpu, std::string_view scheduler) {
  const Condition& condition = host.conditions[gpu];
  if (condition.state > State::foreign) return state_name(condition.state);
  const Overview overview = host.overview();
  for (const Lease* lease : overview.holders(gpu)) {
    const auto& allocation = lease->needs.allocation;

    // The built-in probe is over in a moment, and leaves room for a job.
    const bool is_brief =
        lease->is_verdict() || (lease->holder.kind == HolderKind::probe && lease->holder.name == builtin_probe);
    if (!is_brief && (!allocation || allocation->scheduler != scheduler)) return "leased to " + lease->describe();
  }
  for (const pid_t pid : condition.foreign_processes) {
    if (!is_schedulers_use(host.inventory, gpu, pid, scheduler))
      return fmt::format("in foreign use by process {}", pid);
  }
  return "";
}

void run_sync(std::string_view scheduler, const OptionValues& options, const SyncReport& report, SyncReclaim reclaim,
              const std::function<bool(const HostStatus&)>& round) {
  const bool watch = options.contains("--watch");
  const TableWatch changes;
  for (std::string last_error;;) {
    try {
      const Inventory inventory = load_inventory();
      reclaim(inventory, gpus_for_schedulers(inventory));
      const HostStatus host = observe_host();
      const bool has_changed = round(host);
      if (!has_changed && !watch) report(fmt::format("{} has the right GPUs already.", scheduler));
      last_error.clear();
    } catch (const Error& error) {
      if (!watch) throw;
      const bool is_new_error = last_error != error.what();
      last_error = error.what();
      if (is_new_error) warn(error.what());
    }
    if (!watch) return;
    // Foreign use, a fault and a restart of the scheduler send no event, so the wait has a time limit.
    changes.wait_until(uptime() + between_looks);
  }
}

}  // namespace gpuslot
