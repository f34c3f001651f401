// The service's start, its loop, and what it learns of the host.
#include "service/service.hpp"

#include <sys/inotify.h>
#include <sys/wait.h>

#include "faults/probe.hpp"
#include "leases/table.hpp"
#include "observe/marks.hpp"
#include "schedulers/allocation.hpp"
#include "service/upgrade.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_until_leaving = std::chrono::minutes(1);
constexpr Duration between_tidyings = std::chrono::seconds(1);

}  // namespace

Service::Service(bool is_on_demand) : post_(is_on_demand), core_({}, recall(), uptime()), last_work_(uptime()) {
  // This maps the shared memory before the first worker is forked, so that every worker shares it.
  task::gpu_being_checked();
  if (post_.starter() == Starter::systemd && our_namespace("mnt") != version_of("/proc/1/ns/mnt").inode)
    run_probes_outside_sandbox();
  for (const int number : {SIGINT, SIGTERM})
    signals_.push_back(loop_.on_signal(number, [this] { is_leaving_ = true; }));
  signals_.push_back(loop_.on_signal(SIGHUP, [this] { restore_files(); }));
  signals_.push_back(loop_.on_signal(SIGCHLD, [] {
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  }));
  watch_run_folder();
  refresh_host();
  follow_kernel_log();
  follow_foreign_users();
  deliver_notices();
  for (const Lease& lease : Leases(core_.leases())) watch_processes(lease, true);
  for (const LeaseRequest& waiter : core_.memory().waiters) {
    if (!waiter.needs.is_owed) absent_.insert(waiter.id);
  }
  post_.open_for_requests();
  listening_ = loop_.when_readable(post_.listener(), [this] { accept_caller(); });
}

Memory Service::recall() {
  take_in_members_files();
  store_.remove_drafts();
  Memory memory;
  memory.leases = live_leases(&damaged_);
  memory.waiters = stored_waiters();
  memory.served = stored_served();
  // A file that was not loaded is from an earlier boot, or is a waiter's damaged file. Such a waiter asks again.
  for (const auto& id : stored_ids(paths::leases)) {
    if (std::ranges::count(memory.leases, id, &Lease::id) == 0 && !contains(damaged_, lease_path(id)))
      store_.remove(lease_path(id));
  }
  const Strings waiting = mapped(memory.waiters, std::mem_fn(&LeaseRequest::id));
  const std::set<std::string> known(waiting.begin(), waiting.end());
  for (const auto& id : stored_ids(paths::queue)) {
    if (!known.contains(id)) store_.remove(waiter_path(id));
  }
  return memory;
}

Core& Service::core() {
  core_.set_time(uptime());
  return core_;
}

Service::Ending Service::run() {
  Ending ending = Ending::for_good;
  settle();
  while (!is_leaving_) {
    loop_.run_once(next_time());
    if (uptime() >= next_tidying_) tidy_up();
    if (has_work()) last_work_ = uptime();
    if (post_.starter() != Starter::person && uptime() >= last_work_ + time_until_leaving) {
      debug("there has been nothing to do for a minute");
      post_.close_for_requests();
      break;
    }
    settle();
    if (!is_leaving_ && adoption_.keeps_conmon_waiting()) {
      debug("the service starts again, so that the conmon which has adopted it can exit");
      ending = Ending::to_start_again;
      break;
    }
  }
  scribe_.finish();
  return ending;
}

// Loops because an action may have its result at once, and the result may lead to further actions.
void Service::settle() {
  for (bool has_news = true; has_news;) {
    const Actions actions = core().advance();
    for (const Action& action : actions)
      attempt("carry out a decision", [&] { std::visit([this](const auto& each) { carry_out(each); }, action); });
    has_news = workers_.advance() || !actions.empty();
  }
}

bool Service::has_work() const {
  return !core_.is_idle() || !workers_.is_idle() || scribe_.is_behind() || !foreign_users_.empty();
}

std::optional<Duration> Service::next_time() const {
  std::optional<Duration> first;
  const auto consider = [&](std::optional<Duration> moment) {
    if (moment) first = std::min(first.value_or(*moment), *moment);
  };
  consider(core_.next_time());
  consider(workers_.next_time());
  consider(adoption_.next_time());
  if (!absent_.empty() || store_.is_behind() || scribe_.is_stalled() || !listening_ || !untold_.empty() ||
      !blocked_cgroups_.empty())
    consider(next_tidying_);
  if (post_.starter() != Starter::person) consider(last_work_ + time_until_leaving);
  // The loop's timeout does not count the time for which the host is suspended, but a lease's limits do. So the loop
  // wakes regularly while there are leases.
  if (first && !core_.leases().empty()) consider(uptime() + std::chrono::seconds(5));
  return first;
}

void Service::tidy_up() {
  const Duration now = uptime();
  next_tidying_ = now + between_tidyings;
  store_.catch_up();
  if (scribe_.is_stalled()) scribe_.flush();
  for (const auto& id : std::set(absent_)) {
    const LeaseRequest* waiter = core_.waiter(id);
    if (waiter != nullptr && !is_alive(waiter->asker)) lose_waiter(id, "it was killed while it waited", SIGKILL);
    if (core_.waiter(id) == nullptr) absent_.erase(id);
  }
  std::erase_if(untold_, [&](const auto& each) { return now > each.second.time + time_until_leaving; });
  std::erase_if(blocked_cgroups_, [&](const BlockedCgroup& each) {
    const bool is_left_behind = !is_alive(each.supervisor);
    if (is_left_behind) attempt("remove a scheduler's cgroup", [&] { remove_schedulers_cgroups(each.path); });
    return is_left_behind || now > each.until;
  });
  if (!listening_) listening_ = loop_.when_readable(post_.listener(), [this] { accept_caller(); });
}

// `setup`, `offline` and their kin replace their files by rename.
void Service::watch_run_folder() {
  run_folder_ = {};
  inotify_ = Fd(check(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "inotify"));
  make_directories(paths::notices);
  check(inotify_add_watch(inotify_.get(), paths::run, IN_MOVED_TO | IN_DELETE), "watch", paths::run);
  check(inotify_add_watch(inotify_.get(), paths::notices, IN_MOVED_TO), "watch", paths::notices);
  run_folder_ = loop_.when_readable(inotify_, [this] {
    std::array<char, 4096> events;
    while (read(inotify_.get(), events.data(), events.size()) > 0) continue;
    refresh_host();
    follow_foreign_users();
    deliver_notices();
  });
}

void Service::refresh_host() {
  const std::array versions{version_of(paths::inventory), version_of(paths::live_marks), version_of(paths::drained)};
  if (versions == host_versions_ && (host_error_ || versions[0] != FileVersion{})) return;
  const bool has_inventory = versions[0] == host_versions_[0] && !host_error_ && versions[0] != FileVersion{};
  host_versions_ = versions;
  host_error_.reset();
  Inventory inventory = core_.inventory();
  try {
    if (!has_inventory) inventory = load_inventory();
  } catch (const Error& error) {
    note_failure("read the inventory", error);
    host_error_ = error;
  }
  debug("the inventory or the marks have changed");
  Selection drained = drained_gpus(inventory);
  core().host_changed(std::move(inventory), std::move(drained));
}

// `setup` asks for the files to be restored, since somebody may have damaged or removed them while leases were held.
void Service::restore_files() {
  store_.restore(core_.memory());
  watch_run_folder();
  listening_ = {};
  post_.open_for_requests();
  listening_ = loop_.when_readable(post_.listener(), [this] { accept_caller(); });
}

void Service::watch_processes(const Lease& lease, bool is_recalled) {
  LeaseWatch& watch = watches_[lease.id];
  watch = LeaseWatch();
  const auto start = [&](WatchedProcess& watched, const ProcessId& process, const std::function<void(bool)>& ended) {
    Liveness liveness = check_liveness(process);
    if (!liveness.alive) {
      ended(!is_recalled);
      return;
    }
    if (!liveness.pidfd) fail_errno("watch a process of " + lease.describe());
    watched.pidfd = std::move(liveness.pidfd);
    watched.watcher = loop_.when_readable(watched.pidfd, [&watched, ended] {
      watched.watcher = {};
      ended(true);
    });
  };
  const std::string id = lease.id;
  start(watch.main, lease.holder.processes.main, [this, id](bool /*was_seen*/) { core().main_ended(id); });
  if (const auto caller = lease.holder.processes.caller)
    start(watch.caller, *caller, [this, id](bool was_seen) { core().caller_ended(id, was_seen); });
  if (const auto supervisor = lease.holder.processes.supervisor)
    start(watch.supervisor, *supervisor, [this, id](bool /*was_seen*/) { core().supervisor_ended(id); });
}

}  // namespace gpuslot
