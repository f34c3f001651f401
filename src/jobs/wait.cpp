#include <poll.h>

#include <set>

#include "client/service_process.hpp"
#include "confine/membership.hpp"
#include "jobs/commands.hpp"
#include "leases/endings.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long after a job's file has gone its end may still be on its way to the log.
constexpr Duration time_to_log = std::chrono::seconds(5);

/// Returns whether the lease is an earlier attempt of a job that has been queued again. Such an attempt keeps its lease
/// while it is stuck in the kernel.
bool is_replaced(const std::string& id) {
  const auto lease = attempt("read a lease", [&] { return live_lease(id); }).value_or(std::nullopt);
  return lease && lease->is_replaced;
}

/// Returns those of these id prefixes whose jobs are in the queue, or hold GPUs.
Strings pending_among(const Strings& ids) {
  Strings gone = ids;
  // A job goes from the queue to the leases, and back if it is queued again. Each folder is read twice, so that neither
  // move can make the job seem to be gone.
  for (const char* directory : {paths::queue, paths::leases, paths::queue, paths::leases}) {
    if (gone.empty()) break;
    const Strings stored = stored_ids(directory);
    std::erase_if(gone, [&](const std::string& id) {
      auto next = std::ranges::lower_bound(stored, id);
      while (next != stored.end() && next->starts_with(id) && directory == paths::leases && is_replaced(*next)) ++next;
      return next != stored.end() && next->starts_with(id);
    });
  }
  const std::set<std::string> ended(gone.begin(), gone.end());
  return without(ids, [&](const std::string& id) { return ended.contains(id); });
}

void require_not_inside(const Strings& ids) {
  for (const Lease& lease : live_leases()) {
    const auto id = std::ranges::find_if(ids, [&](const std::string& each) { return lease.id.starts_with(each); });
    if (id != ids.end() && tie_between(lease, Candidate(getpid())) > Tie::unknown)
      throw Error(*id + " cannot end while this command, a part of it, waits", Exit::usage);
  }
}

/// Returns the waiter or the holder whose id begins with `start`. The user's own job comes before another user's that
/// has been given the same id.
std::optional<Predecessor> live_job(const std::string& start) {
  std::optional<Predecessor> found;
  const auto consider = [&](const auto& job) {
    if (job && (!found || job->holder.uid == host_uid()))
      found = {job->id.substr(0, lasting_id_length), job->holder.uid};
  };
  // As in pending_among, a job may be on its way from one folder to the other.
  for (const char* directory : {paths::queue, paths::leases, paths::queue, paths::leases}) {
    for (const auto& id : stored_ids(directory)) {
      if (!id.starts_with(start)) continue;
      if (directory == paths::queue) {
        consider(stored_waiter(id));
      } else {
        consider(live_lease(id));
      }
    }
    if (found && found->uid == host_uid()) break;
  }
  return found;
}

/// Returns how each of these jobs has ended. Throws if the history still has no end for one of them at the deadline.
std::vector<Ending> logged_endings(const Strings& ids, Duration deadline) {
  for (;; poll(nullptr, 0, 20)) {
    const auto endings = find_endings(ids);
    const auto unknown = std::ranges::find(endings, false, &std::optional<Ending>::has_value);
    if (unknown == endings.end()) return mapped(endings, [](const auto& ending) { return ending.value(); });
    if (uptime() < deadline) continue;
    throw Error(fmt::format("no job {} is running or waiting, and the log has no end of one. See: gpuslot status",
                            ids[unknown - endings.begin()]));
  }
}

}  // namespace

Strings latest_jobs_named(const std::string& name) {
  constexpr Duration between_submissions = std::chrono::seconds(2);
  std::vector<ListedJob> jobs = list_jobs({.name = name}).jobs;
  if (jobs.empty()) throw Error(fmt::format("you have no job that is named {}. See: gpuslot jobs", quote(name)));
  const auto end_of = [](const ListedJob& job) {
    return job.has_ended() ? job.ended.value_or(job.submitted) : Duration::max();
  };
  std::vector<ListedJob> by_end = jobs;
  std::ranges::stable_sort(by_end, std::greater(), end_of);
  Duration begin = by_end.front().submitted;
  for (const ListedJob& job : by_end) {
    if (end_of(job) >= begin - between_submissions) begin = std::min(begin, job.submitted);
  }
  std::erase_if(jobs, [&](const ListedJob& job) { return job.submitted < begin || job.is_retried(); });
  return mapped(jobs, std::mem_fn(&ListedJob::id));
}

std::vector<Predecessor> find_predecessors(const Strings& given, bool is_detached) {
  if (given.size() > most_predecessors)
    throw Error(fmt::format("--after is past the limit of {} jobs", most_predecessors), Exit::usage);
  if (given.empty()) return {};
  std::ranges::for_each(given, require_job_id);
  const Strings ids = mapped(given, [](const std::string& id) { return id.substr(0, lasting_id_length); });
  if (!is_detached) require_not_inside(ids);
  std::vector<Predecessor> found;
  Strings ended;
  for (const auto& id : ids) {
    const auto job = live_job(id);
    if (job) {
      add_once(found, *job);
    } else {
      add_once(ended, id);
    }
  }
  if (ended.empty()) return found;
  sync_with_service();
  // A job that has failed already is left to the service too, so that the outcome does not depend on timing.
  const auto endings = logged_endings(ended, uptime() + Duration(200));
  for (std::size_t index = 0; index < ended.size(); ++index) {
    if (endings[index].status != 0 || endings[index].is_cancelled) found.push_back({ended[index], host_uid()});
  }
  return found;
}

int wait_for_jobs(const Strings& given, std::optional<Duration> longest) {
  const Duration start = uptime();
  const Strings ids = mapped(given, [](const std::string& id) { return id.substr(0, lasting_id_length); });
  for (const auto& id : given) {
    if (id.size() < shortest_id || !is_hex(id))
      throw Error(quote(id) + " is not a job's id",
                  "give one from gpuslot jobs; or for a free GPU: gpuslot wait --gpu REQUEST", Exit::usage);
  }
  const TableWatch table;
  Strings pending = pending_among(ids);
  sync_with_service();
  // A wrong id must not show only after hours.
  const std::set<std::string> known(pending.begin(), pending.end());
  if (known.size() < ids.size())
    logged_endings(without(ids, [&](const std::string& id) { return known.contains(id); }), uptime() + Duration(200));
  require_not_inside(pending);
  for (pending = pending_among(pending); !pending.empty(); pending = pending_among(pending)) {
    if (longest && uptime() >= start + *longest)
      throw Error(fmt::format("{} has not ended; waited {}", pending.back(), format_duration(*longest)),
                  Exit::timed_out);
    // Connecting restarts a service that was killed, where systemd or root can do that.
    if (!running_service()) attempt("reach the service", [] { Connection().try_to_connect(); });
    table.wait_until(std::min(uptime() + std::chrono::seconds(2), longest ? start + *longest : Duration::max()));
  }
  sync_with_service();  // the ledger has a job's end a moment before the log, which says why
  int status = 0;
  const auto endings = logged_endings(ids, uptime() + time_to_log);
  for (std::size_t index = 0; index < ids.size(); ++index) {
    const Ending& ending = endings[index];
    if (ending.status != 0) warn(fmt::format("{} {}", ids[index], ending.how));
    if (status == 0) status = ending.status;
  }
  return status;
}

}  // namespace gpuslot
