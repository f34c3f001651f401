#include "monitor/end.hpp"

#include <sys/wait.h>

#include "confine/fence.hpp"
#include "faults/examination.hpp"
#include "inventory/host_variables.hpp"
#include "leases/file_format.hpp"
#include "leases/idle_note.hpp"
#include "leases/last_holders.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "leases/trust.hpp"
#include "policy/end.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Nothing if the service is down or slow, and for root, which has no more to learn from it.
std::optional<Verdict> ask_root(Examination examination, const Lease& lease) {
  if (is_real_root()) return std::nullopt;
  return attempt([&] { return ask_health_service({examination, lease.id}, std::chrono::seconds(2)).value(); });
}

/// Closing the job's fence would also cut off a lease inside it whose processes are in its cgroup.
bool encloses_a_lease(const Lease& job) {
  const Leases leases = live_leases();
  return std::ranges::any_of(leases, [&](const Lease& other) {
    const ProcessId& main = other.holder.processes.main;
    return is_inside(other, job, leases) && (is_in_cgroup(main.pid, job.cgroup) || !is_alive(main));
  });
}

/// The log is all that a container can be told through.
std::string release_message(const LeaseEnd& end, const Verdict& verdict) {
  if (verdict.trespassers.empty()) return end.message;
  const bool is_excused = end.work == LeaseEnd::Work::failed && end.exit_code.value_or(0) != 0;
  return fmt::format("{}{}its GPU had a trespasser{}", end.message, end.message.empty() ? "" : "; ",
                     is_excused ? ", so its failure counts as the host's" : "");
}

}  // namespace

bool is_held_by_leftovers(const Inventory& inventory, const Lease& lease, bool any_process) {
  if (!lease.is_run()) return false;
  const bool is_occupied = is_populated(lease.cgroup);
  const bool is_its_monitor = lease.holder.processes.monitor.value_or(ProcessId{}).pid == getpid();
  if (siginfo_t child{}; !is_occupied && is_its_monitor && waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0)
    return false;
  ProcessSet found(Scope::leftovers);
  found.add(lease);
  if (found.is_unsettled || (any_process && !found.processes.empty()) || (is_occupied && encloses_a_lease(lease)))
    return true;
  const Strings files = files_of_gpus(inventory, inventory.find(lease.held.gpus));
  bool is_unknown = false;
  for (const Process& process : found.processes) {
    const std::optional<bool> has_gpu = has_open(process.pid, files);
    // One that is exiting has no descriptors to show, though a driver may still be at work on them.
    if (has_gpu == true || is_ending(process.pid)) return true;
    is_unknown = is_unknown || (!has_gpu && read_proc(process.pid, "comm") != "ssh-agent");
  }
  return is_unknown && ask_root(Examination::busy, lease).value_or(Verdict{.busy = true}).busy;
}

std::optional<Verdict> end_lease(const Inventory& inventory, Lease lease, const LeaseEnd& end) {
  const Table table(Table::Access::read);
  const bool failed = end.work == LeaseEnd::Work::failed;
  Verdict verdict;
  for (const EndStep step : end_steps) {
    switch (step) {
      case EndStep::last_process:
        if (is_held_by_leftovers(inventory, lease)) return std::nullopt;
        break;
      case EndStep::close_fence:
        if (!lease.cgroup.empty() && !close_fence(lease.cgroup, inventory)) return std::nullopt;
        break;
      case EndStep::verdict:
        if (end.work == LeaseEnd::Work::unjudged) break;
        verdict = verdict_if_needed(inventory, lease, failed);
        if (!lease.standby) note_result(lease, failed && end.exit_code != 0);
        break;
      case EndStep::log:
        if (is_logged(lease) && table.claim_end(lease))
          record_release(lease, release_message(end, verdict), end.exit_code, load_idle_note(lease).time);
        break;
      case EndStep::release:
        remove_idle_note(lease);
        table.remove(lease.file);
    }
  }
  return verdict;
}

void sweep(const Leases& ended) {
  for (const Lease& lease : ended) {
    if (may_end(lease.holder)) end_lease({}, lease, {.message = "found ended"});
  }
}

bool end_abandoned(const Inventory& inventory, const Leases& leases) {
  bool has_ended_one = false;
  for (const Lease& lease : leases) {
    const auto is_its_verdict = [&](const Lease& other) {
      return other.is_verdict() && is_inside(other, lease, leases);
    };
    if (!lease.abandoned || std::ranges::any_of(leases, is_its_verdict)) continue;
    if (may_end(lease.holder)) {
      end_lease(inventory, lease, {.work = LeaseEnd::Work::failed, .message = "its monitor was killed or paused"});
    } else {
      ask_root(Examination::end, lease);
    }
    has_ended_one = has_ended_one || !still_holds(lease);
  }
  return has_ended_one;
}

}  // namespace gpuslot
