#include "leases/recovery.hpp"

#include <algorithm>

#include "leases/log.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr Duration restore_timeout = std::chrono::seconds(20);

bool needs_restoring(const Lease& logged, const TableContents& contents, bool table_was_lost) {
  // A damaged lease is judged by one pid, and so may seem to have ended while the holder's other process lives.
  for (const Leases* list : {&contents.leases, &contents.ended}) {
    const auto there = std::ranges::find(*list, logged.file, &Lease::file);
    if (there != list->end()) return there->damaged && std::ranges::any_of(logged.holder.processes, is_surely_alive);
  }
  // `run` removes its lease only once its command has ended. So if that is alive after the file was seen to be gone,
  // the lease was not given back. Without proof, a holder in another pid namespace would have its lease for good.
  return (table_was_lost || !logged.is_acquired()) && is_surely_alive(logged.holder.processes.front());
}

}  // namespace

void recover_leases(const Table& table, bool table_was_lost) {
  Leases lost = read_history().live_leases();
  const TableContents contents = table.read();
  std::erase_if(lost, [&](const Lease& lease) { return !needs_restoring(lease, contents, table_was_lost); });
  if (lost.empty()) return;
  table.with_lock(restore_timeout,
                  [&] { std::erase_if(lost, [&](const Lease& lease) { return !table.restore(lease); }); });
  for (const Lease& lease : lost) {
    warn(fmt::format("restored the lease of {} on {}", lease.describe(), join(lease.slots, ", ")));
  }
}

}  // namespace gpuslot
