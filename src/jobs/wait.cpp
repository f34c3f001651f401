#include <poll.h>

#include "inventory/store.hpp"
#include "jobs/commands.hpp"
#include "leases/endings.hpp"
#include "leases/job_search.hpp"
#include "monitor/end.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// What to sleep on until a holder or a waiter has changed.
struct Pending {
  Watch watch;
  Interruptions interruptions;
};

/// Nothing if it is neither in the queue nor a holder. If it has died, this logs that, where it may.
std::optional<Pending> find_pending(const Table& table, const std::string& id) {
  for (const QueueEntry& entry : table.list_queue(table.read())) {
    if (!has_id(entry, id)) continue;
    if (const auto waiter = table.read_waiter(entry)) return Pending{{}, {{waiter->holder.processes.main}}};
    table.sweep_waiters({entry});
    break;
  }
  const TableContents contents = table.read();  // only now, as it may have been served meanwhile
  const auto is_another = [&](const Lease& lease) { return !lease.id.starts_with(id); };
  sweep(without(contents.ended, is_another));
  const Leases leases = without(contents.leases, is_another);
  if (leases.empty()) return std::nullopt;
  const Lease& lease = leases.front();
  if (runs_under(lease, getpid())) throw Error(id + " cannot end while this command, a part of it, waits", Exit::usage);
  if (lease.abandoned) end_abandoned(load_inventory(), contents.leases);
  Pending pending{{.table = true}};
  pending.watch.until_ended(lease);
  return pending;
}

/// For a moment, a request that is refused is neither in the table nor in the log.
std::vector<std::optional<Ending>> settled_endings(const Table& table, const Strings& ids, bool may_be_pending) {
  Strings unknown = ids;
  if (may_be_pending)
    std::erase_if(unknown, [&](const std::string& id) { return find_pending(table, id).has_value(); });
  auto endings = find_endings(ids);
  for (std::size_t index = 0; index < ids.size(); ++index) {
    if (endings[index] || !contains(unknown, ids[index])) continue;
    poll(nullptr, 0, 200);
    if (may_be_pending && find_pending(table, ids[index])) continue;
    if (!(endings[index] = find_endings({ids[index]})[0]))
      throw Error(fmt::format("no job {} is running or waiting, and the log has no end of one. See: gpuslot status",
                              ids[index]));
  }
  return endings;
}

}  // namespace

int wait_for_jobs(const Strings& ids, std::optional<Duration> longest) {
  const Duration start = uptime();
  for (const auto& id : ids) {
    if (id.size() < shortest_id || id.find_first_not_of("0123456789abcdef") != std::string::npos)
      throw Error(quote(id) + " is not a job's id",
                  "give one from gpuslot status; or for a free GPU: gpuslot wait --gpu REQUEST", Exit::usage);
  }
  const Table table(Table::Access::read);
  // A wrong id must not show only after hours.
  const QueueEntries queue = table.list_queue(table.read());
  settled_endings(table,
                  without(ids,
                          [&](const std::string& id) {
                            return std::ranges::any_of(queue,
                                                       [&](const QueueEntry& entry) { return has_id(entry, id); });
                          }),
                  true);
  Sleeper sleeper;
  // The last is likely to end last, and then one sleep does for all.
  for (std::size_t index = ids.size(); index-- > 0;) {
    while (auto pending = find_pending(table, ids[index])) {
      if (longest && uptime() >= start + *longest)
        throw Error(fmt::format("{} has not ended; waited {}", ids[index], format_duration(*longest)), Exit::timed_out);
      if (longest) pending->watch.at(start + *longest);
      sleeper.sleep(pending->watch, pending->interruptions);
    }
  }
  int status = 0;
  const auto endings = settled_endings(table, ids, false);
  for (std::size_t index = 0; index < ids.size(); ++index) {
    const Ending& ending = endings[index].value();
    if (ending.status != 0) warn(fmt::format("{} {}", ids[index], ending.how));
    if (status == 0) status = ending.status;
  }
  return status;
}

}  // namespace gpuslot
