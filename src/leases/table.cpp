#include "leases/table.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <set>

#include "leases/file_format.hpp"
#include "leases/log.hpp"
#include "leases/presence.hpp"
#include "leases/stuck_lock.hpp"
#include "leases/trust.hpp"
#include "policy/end.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// What is left of podman's 240 s for a hook, after the longest wait.
constexpr Duration update_timeout = std::chrono::seconds(9);

/// "wait-TICKET-RANDOM.TAG".
std::optional<std::uint64_t> ticket_in_name(std::string_view name) {
  constexpr std::string_view prefix = "wait-";
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  const std::size_t dash = name.find('-');
  if (dash == std::string_view::npos || name.find('-', dash + 1) != std::string_view::npos) return std::nullopt;
  const auto number = parse_number<std::uint64_t>(name.substr(0, dash)).value_or(0);
  return number == 0 || number >= std::uint64_t{1} << 62 ? std::nullopt : std::optional(number);
}

/// "served-UID-TIME-ARRIVAL": an empty file, so that listing the directory tells a fair queue all that it needs.
std::optional<std::pair<uid_t, Served>> served_in_name(std::string_view name) {
  if (!name.starts_with("served-")) return std::nullopt;
  const auto numbers = mapped(split(name.substr(7), '-'),
                              [](const std::string& part) { return parse_number<std::int64_t>(part).value_or(0); });
  if (numbers.size() != 3) return std::nullopt;
  return std::pair(static_cast<uid_t>(numbers[0]), Served{Duration(numbers[1]), Duration(numbers[2])});
}

/// The end of a waiter's file name.
std::string requests_tag(const Strings& requests) {
  return fmt::format(".{:016x}", std::hash<std::string>()(join(requests, " ")));
}

bool has_passed(const std::optional<Duration>& deadline) { return deadline && *deadline <= uptime(); }

Vitals vitals_of(const Lease& lease) {
  if (has_passed(lease.deadline)) return {};
  if (is_alive(lease.holder.processes.main)) return {.main = true};
  Vitals vitals{.cgroup = is_populated(lease.cgroup)};
  for (const ProcessId& process : lease.holder.processes.supervisors()) {
    if (vitals.supervisor == Vitals::Supervisor::running || !is_alive(process)) continue;
    const bool is_paused = is_stopped(process.pid) || is_frozen(process.pid);
    vitals.supervisor =
        std::max(vitals.supervisor, is_paused ? Vitals::Supervisor::paused : Vitals::Supervisor::running);
  }
  return vitals;
}

Fd open_directory(const char* path) {
  Fd directory(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory && errno == ENOENT) throw Error("this host is not set up", "sudo gpuslot setup");
  check(directory.get(), "open", path);
  return directory;
}

/// The file gets its name once it is whole, so a writer that is killed leaves nothing behind.
void write_whole(const Fd& directory, const std::string& name, const std::string& text) {
  const Fd file(check(openat(directory.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644), "write in", paths::run));
  check(fchmod(file.get(), 0644), "chmod", name);
  if (is_real_root()) mark_as_roots(file);
  write_all(file.get(), text, paths::run);
  check(linkat(AT_FDCWD, path_of(file).c_str(), directory.get(), name.c_str(), AT_SYMLINK_FOLLOW), "link", name);
}

}  // namespace

bool still_holds(const Lease& lease) {
  return exists(fmt::format("{}/{}", paths::leases, lease.file)) && is_held(lease, vitals_of(lease));
}

bool has_id(const QueueEntry& entry, std::string_view id) {
  std::string_view name = entry.file;
  name.remove_prefix(name.rfind('-') + 1);
  return name.substr(name.starts_with('.') ? 1 : 0).starts_with(id);
}

bool may_ask_for(const QueueEntry& entry, const Strings& requests) {
  return entry.file.ends_with(requests_tag(requests));
}

Table::Table(Access access) : directory_(open_directory(paths::leases)) {
  if (access == Access::read) return;
  lock_ = Fd(open(paths::lease_lock, O_RDWR | O_CLOEXEC));
  if (!lock_ && errno == EACCES) {
    throw Error(fmt::format("{} is not in the group gpuslot", user_name(host_uid())),
                fmt::format("sudo usermod -aG gpuslot {}, then log in again", user_name(host_uid())));
  }
  if (!lock_ && errno == ENOENT) throw Error("this host is not set up", "sudo gpuslot setup");
  check(lock_.get(), "open", paths::lease_lock);
}

FileLock Table::try_lock(Duration timeout) const { return FileLock::whole(lock_, timeout); }

void Table::check_lock() const {
  if (stat_of(lock_).st_nlink == 0) throw Error("the lease lock was removed", "sudo gpuslot setup, and start again");
}

void Table::with_lock(Duration timeout, const std::function<void()>& action) const {
  const FileLock lock = try_lock(timeout);
  if (!lock) throw busy_lock_error(find_stuck_lock());
  check_lock();
  action();
}

TableContents Table::read() const {
  TableContents contents;
  read_additions(contents);
  for (Lease& lease : contents.leases) drop_false_claims(lease, contents.leases);
  for (Lease& lease : std::exchange(contents.leases, {})) {
    const Vitals vitals = vitals_of(lease);
    lease.abandoned = is_abandoned(lease, vitals);
    (is_held(lease, vitals) ? contents.leases : contents.ended).push_back(std::move(lease));
  }
  return contents;
}

void Table::read_additions(TableContents& contents) const {
  std::set<std::string> known;
  for (const Leases* list : {&contents.leases, &contents.ended}) {
    for (const Lease& lease : *list) known.insert(lease.file);
  }
  contents.front.clear();
  for (std::string& file : list_unsorted(directory_)) {
    if (const auto ticket = ticket_in_name(file)) {
      contents.front.push_back({QueueEntry::Line::front, *ticket, std::move(file)});
    } else if (const auto served = served_in_name(file)) {
      Served& last = contents.served[served->first];
      if (served->second.time >= last.time) last = served->second;
    } else if (!known.contains(file)) {
      if (auto lease = read_lease_file(directory_, file)) contents.leases.push_back(std::move(*lease));
    }
  }
  std::ranges::sort(contents.front);
  std::ranges::sort(contents.leases, {}, [](const Lease& lease) { return std::tie(lease.since, lease.file); });
}

const Fd& Table::directory_of(const QueueEntry& entry) const {
  if (entry.line == QueueEntry::Line::front) return directory_;
  if (!queue_) queue_ = open_directory(paths::queue);
  return queue_;
}

QueueEntries Table::list_ordinary_line(std::uint64_t last_ticket) const {
  QueueEntries line;
  // Between an upgrade's unpacking and its setup, a free GPU is still granted.
  if (!queue_ && !exists(paths::queue)) return line;
  for_each_name(directory_of({}), [&](std::string_view file) {
    if (const auto ticket = ticket_in_name(file); ticket && *ticket <= last_ticket)
      line.push_back({.ticket = *ticket, .file = std::string(file)});
  });
  std::ranges::sort(line);
  return line;
}

QueueEntries Table::list_queue(const TableContents& contents) const {
  QueueEntries queue = list_ordinary_line();
  queue.insert(queue.begin(), contents.front.begin(), contents.front.end());
  return queue;
}

std::optional<Waiter> Table::read_waiter(const QueueEntry& entry) const {
  std::optional<Waiter> waiter = read_waiter_file(directory_of(entry), entry.file);
  if (!waiter || has_passed(waiter->deadline)) return std::nullopt;
  waiter->entry = entry;
  waiter->paused = !watch_presence(*waiter);
  if (waiter->paused && !is_alive(waiter->holder.processes.main)) return std::nullopt;
  return waiter;
}

std::vector<Waiter> Table::read_queue(const TableContents& contents) const {
  std::vector<Waiter> queue;
  for (const QueueEntry& entry : list_queue(contents)) {
    if (auto waiter = read_waiter(entry)) queue.push_back(std::move(*waiter));
  }
  return queue;
}

void Table::store(Lease& lease) const {
  const std::string name = new_lease_name(lease);
  write_whole(directory_, name, lease_text(lease));
  remove(std::exchange(lease.file, name));
}

void Table::update(Lease& lease) const {
  with_lock(update_timeout, [&] { store(lease); });
}

void Table::note_served(const Lease& lease) const {
  const std::string prefix = fmt::format("served-{}-", lease.holder.uid);
  const std::string name = fmt::format("{}{}-{}", prefix, lease.since.count(), lease.arrival().count());
  const Fd file(openat(directory_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  for (const auto& other : list_unsorted(directory_)) {
    if (other.starts_with(prefix) && other != name) remove(other);
  }
}

void Table::enqueue(Waiter& waiter, bool first) const {
  const std::uint64_t ticket = first ? 1 : exact_uptime().count();
  // Of those with one ticket, the name decides.
  waiter.entry = {
      first ? QueueEntry::Line::front : QueueEntry::Line::ordinary, ticket,
      fmt::format("wait-{}-{}{}{}", ticket, first ? "." : "", waiter.id, requests_tag(waiter.needs.requests))};
  write_whole(directory_of(waiter.entry), waiter.entry.file, waiter_text(waiter));
}

bool Table::remove(const QueueEntry& entry) const {
  return unlinkat(directory_of(entry).get(), entry.file.c_str(), 0) == 0;
}

bool Table::remove(const std::string& file) const {
  return !file.empty() && unlinkat(directory_.get(), file.c_str(), 0) == 0;
}

bool Table::claim_end(Lease& lease) const {
  const std::string claimed = lease.file + "~";
  if (lease.file.ends_with('~') ||
      renameat(directory_.get(), lease.file.c_str(), directory_.get(), claimed.c_str()) < 0)
    return false;
  lease.file = claimed;
  return true;
}

void Table::sweep_waiters(const QueueEntries& ended) const {
  for (const QueueEntry& entry : ended) {
    const auto waiter = read_waiter_file(directory_of(entry), entry.file);
    // One that lives has only run out of time, and says so itself.
    if (remove(entry) && waiter && waiter->holder.kind != HolderKind::probe && !is_alive(waiter->holder.processes.main))
      record(waiter_event("lost", *waiter, "it was killed while it waited"));
  }
  if (!ended.empty()) sweep_presences();
}

void Table::sweep_queue(const TableContents& contents) const {
  QueueEntries ended_waiters;
  for (const QueueEntry& entry : list_queue(contents)) {
    if (!read_waiter(entry)) ended_waiters.push_back(entry);
  }
  sweep_waiters(ended_waiters);
  // One that was killed before it had a place in the queue leaves only its FIFO.
  if (ended_waiters.empty()) sweep_presences();
}

}  // namespace gpuslot
