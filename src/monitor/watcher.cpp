#include "monitor/watcher.hpp"

#include <poll.h>
#include <sys/prctl.h>

#include <csignal>

#include "faults/verdict.hpp"
#include "leases/file_format.hpp"
#include "monitor/ending.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// A runtime and a shell both wait for the end of our output. Returns what is now the pipe's descriptor.
int keep_only(const Fd& pipe) {
  constexpr int kept = STDERR_FILENO + 1;
  dup2(pipe.get(), kept);
  close_range(kept + 1, ~0U, 0);
  close_range(0, kept - 1, 0);
  for (int stream = 0; stream < kept; ++stream) open("/dev/null", O_RDWR);
  return kept;
}

/// Returns false if the holder is still there, or out of sight.
bool await_end(const Lease& lease) {
  const Liveness holder = check_liveness(lease.holder.processes.front());
  if (!holder.pidfd) return !holder.alive;
  std::optional<Duration> limit = lease.ends;
  for (pollfd entry{holder.pidfd.get(), POLLIN, 0}; poll(&entry, 1, poll_timeout(limit)) <= 0;) {
    if (!limit || uptime() < *limit) continue;
    if (!still_holds(lease)) return false;
    end_holder(lease, time_is_up);
    limit.reset();
  }
  return true;
}

void watch_holder(int orders, const Inventory& inventory, const HolderWatcher::FindExitCode& find_exit_code) {
  const Strings lines = split(read_all(orders, "the pipe", mebibyte), '\n');
  close(orders);
  if (lines.size() < 2) return;
  Lease lease = parse_lease(lines[1]);
  lease.file = lines[0];
  lease.owner = geteuid();
  if (!await_end(lease) || !still_holds(lease)) return;
  const std::optional<int> exit_code = find_exit_code();
  if (exit_code == never_ran) return void(Table(Table::Access::read).release(lease, "it did not start"));
  // Inside a job, the verdict comes when that job ends.
  if (lease.counted_in.empty() && needs_verdict(inventory, lease, exit_code)) verdict_after(lease, exit_code);
  Table(Table::Access::read).release(lease, lease.is_acquired() ? "its process ended" : "", exit_code);
}

}  // namespace

HolderWatcher::HolderWatcher(const Inventory& inventory, const FindExitCode& find_exit_code)
    : pid_(check(fork(), "fork")) {
  if (pid_ != 0) return;
  const int orders = keep_only(orders_.reader);
  setsid();
  prctl(PR_SET_NAME, "gpuslot-watcher");
  std::signal(SIGCHLD, SIG_DFL);
  _exit(report_errors([&] {
    check(chdir("/"), "chdir");
    watch_holder(orders, inventory, find_exit_code);
    return 0;
  }));
}

ProcessId HolderWatcher::id() const { return identify(pid_); }

void HolderWatcher::start(const Lease& lease) {
  if (lease.counted_in.empty() || lease.ends)
    write_all(orders_.writer.get(), fmt::format("{}\n{}", lease.file, lease_text(lease)), "the pipe");
  orders_.writer = Fd();
}

void dismiss_watcher(const Lease& lease) {
  if (!lease.watcher || lease.restored) return;
  for (const Process& process : proven_processes({.processes = {*lease.watcher}}, lease.owner)) process.signal(SIGKILL);
}

}  // namespace gpuslot
