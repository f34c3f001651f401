#include "leases/table.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <set>

#include "leases/file_format.hpp"
#include "leases/log.hpp"
#include "leases/presence.hpp"
#include "leases/stuck_lock.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t largest_file = std::size_t{256} << 10;

/// The number in "PREFIX-NUMBER-RANDOM".
std::optional<std::uint64_t> number_in_name(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix) || std::ranges::count(name, '-') != 2) return std::nullopt;
  name.remove_prefix(prefix.size());
  const auto number = parse_number<std::uint64_t>(name.substr(0, name.find('-'))).value_or(0);
  return number == 0 || number >= std::uint64_t{1} << 62 ? std::nullopt : std::optional(number);
}

/// "lease-PID-RANDOM". The pid lets a lease end even if its text is damaged.
std::optional<pid_t> pid_in_name(std::string_view name) {
  const auto number = number_in_name("lease-", name);
  return number && std::in_range<pid_t>(*number) ? std::optional(static_cast<pid_t>(*number)) : std::nullopt;
}

std::string new_lease_name(const Lease& lease) {
  return fmt::format("lease-{}-{}", lease.holder.processes.front().pid, random_id());
}

/// "wait-TICKET-RANDOM.TAG".
std::optional<std::uint64_t> ticket_in_name(std::string_view name) { return number_in_name("wait-", name); }

/// "served-UID-TIME-ARRIVAL": an empty file, so that listing the directory tells a fair queue all that it needs.
std::optional<std::pair<uid_t, Served>> served_in_name(std::string_view name) {
  if (!name.starts_with("served-")) return std::nullopt;
  const auto numbers = mapped(split(name.substr(7), '-'),
                              [](const std::string& part) { return parse_number<std::int64_t>(part).value_or(0); });
  if (numbers.size() != 3) return std::nullopt;
  return std::pair(static_cast<uid_t>(numbers[0]), Served{Duration(numbers[1]), Duration(numbers[2])});
}

/// The end of a waiter's file name. Releases may differ in it, at the cost of some needless wakes.
std::string requests_tag(const Strings& requests) {
  return fmt::format(".{:016x}", std::hash<std::string>()(join(requests, " ")));
}

/// Nothing if the file has gone since it was listed, and "" if it is not a plain, readable file of a sane size.
std::optional<std::string> read_text(const Fd& directory, const std::string& name, uid_t& owner) {
  const Fd file(openat(directory.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file && errno != ELOOP && errno != EACCES && errno != ENXIO) fail_errno("open the lease", name);
  try {
    if (!file) return "";
    const struct stat status = stat_of(file);
    owner = status.st_uid;
    return S_ISREG(status.st_mode) ? read_all(file.get(), name, largest_file) : "";
  } catch (const Error&) {
    return "";
  }
}

std::optional<Lease> read_lease(const Fd& directory, const std::string& name, pid_t pid) {
  uid_t owner = 0;
  const auto text = read_text(directory, name, owner);
  if (!text) return std::nullopt;
  try {
    Lease lease = parse_lease(*text);
    lease.file = name;
    lease.owner = owner;
    return lease;
  } catch (const std::exception&) {
    return Lease{.id = name, .holder = {.processes = {with_pid_alone(pid)}}, .file = name, .damaged = true};
  }
}

bool has_passed(const std::optional<Duration>& deadline) { return deadline && *deadline <= uptime(); }

}  // namespace

bool is_live(const Lease& lease) {
  if (!lease.damaged && (lease.boot != boot_id() || has_passed(lease.deadline))) return false;
  if (std::ranges::any_of(lease.holder.processes, is_alive)) return true;
  const auto& watcher = lease.watcher;
  return watcher && is_surely_alive(*watcher) && !is_stopped(watcher->pid) && !is_frozen(watcher->pid);
}

bool still_holds(const Lease& lease) {
  return exists(fmt::format("{}/{}", paths::leases, lease.file)) && is_live(lease);
}

bool may_ask_for(const QueueEntry& entry, const Strings& requests) {
  return entry.file.ends_with(requests_tag(requests));
}

Table::Table(Access access) : directory_(open(paths::leases, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (!directory_ && errno == ENOENT) throw Error("this host is not set up", "sudo gpuslot setup");
  check(directory_.get(), "open", paths::leases);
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
  for (Lease& lease : std::exchange(contents.leases, {})) {
    (is_live(lease) ? contents.leases : contents.ended).push_back(std::move(lease));
  }
  std::ranges::stable_sort(contents.leases, {}, &Lease::since);
  return contents;
}

void Table::read_additions(TableContents& contents) const {
  std::set<std::string> known;
  for (const Leases* list : {&contents.leases, &contents.ended}) {
    for (const Lease& lease : *list) known.insert(lease.file);
  }
  contents.queue.clear();
  contents.presences.clear();
  for (std::string& file : list_directory(directory_)) {
    if (const auto ticket = ticket_in_name(file)) {
      contents.queue.push_back({*ticket, std::move(file)});
    } else if (const auto served = served_in_name(file)) {
      Served& last = contents.served[served->first];
      if (served->second.time >= last.time) last = served->second;
    } else if (is_presence_name(file)) {
      contents.presences.push_back(std::move(file));
    } else if (const auto pid = pid_in_name(file); pid && !known.contains(file)) {
      if (auto lease = read_lease(directory_, file, *pid)) contents.leases.push_back(std::move(*lease));
    }
  }
  std::ranges::sort(contents.queue);
}

std::optional<Waiter> Table::read_waiter(const QueueEntry& entry) const {
  uid_t owner = 0;
  const auto text = read_text(directory_, entry.file, owner);
  std::optional<Waiter> waiter;
  try {
    if (text) waiter = parse_waiter(*text);
  } catch (const std::exception&) {
    return std::nullopt;  // unlike a damaged lease, it stands for no GPU in use
  }
  if (!waiter || has_passed(waiter->deadline)) return std::nullopt;
  waiter->entry = entry;
  waiter->owner = owner;
  const PresenceWatch presence = watch_presence(*waiter);
  waiter->watchable = presence.exists;
  if (presence.fifo) return waiter;
  const ProcessId& process = waiter->holder.processes.front();
  if (!is_alive(process)) return std::nullopt;
  waiter->paused = presence.exists || (is_surely_alive(process) && (is_stopped(process.pid) || is_frozen(process.pid)));
  return waiter;
}

std::vector<Waiter> Table::read_queue(const TableContents& contents) const {
  std::vector<Waiter> queue;
  for (const QueueEntry& entry : contents.queue) {
    if (auto waiter = read_waiter(entry)) queue.push_back(std::move(*waiter));
  }
  return queue;
}

void Table::write(const std::string& name, const std::string& text, std::optional<uid_t> owner) const {
  // The file gets its name once it is whole, so a writer that is killed leaves nothing behind.
  const Fd file(
      check(openat(directory_.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644), "write in", paths::leases));
  check(fchmod(file.get(), 0644), "chmod", name);
  if (owner) check(fchown(file.get(), *owner, static_cast<gid_t>(-1)), "chown", name);
  write_all(file.get(), text, paths::leases);
  check(linkat(AT_FDCWD, path_of(file).c_str(), directory_.get(), name.c_str(), AT_SYMLINK_FOLLOW), "link", name);
}

void Table::store(Lease& lease) const {
  const std::string name = new_lease_name(lease);
  lease.boot = boot_id();
  write(name, lease_text(lease));
  remove(std::exchange(lease.file, name));
}

void Table::note_served(const Lease& lease) const {
  const std::string prefix = fmt::format("served-{}-", lease.holder.uid);
  const std::string name = fmt::format("{}{}-{}", prefix, lease.since.count(), lease.arrival().count());
  const Fd file(openat(directory_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  for (const auto& other : list_directory(directory_)) {
    if (other.starts_with(prefix) && other != name) remove(other);
  }
}

bool Table::restore(Lease lease) const {
  lease.restored = true;
  if (pid_in_name(lease.file) != lease.holder.processes.front().pid || !is_made_of(lease.file, "-")) return false;
  const std::string draft = new_lease_name(lease);
  write(draft, lease_text(lease), lease.holder.uid);
  if (renameat(directory_.get(), draft.c_str(), directory_.get(), lease.file.c_str()) == 0) return true;
  remove(draft);
  return false;
}

void Table::enqueue(Waiter& waiter, bool first) const {
  std::uint64_t last = 0;
  for (const auto& file : first ? Strings{} : list_directory(directory_))
    last = std::max(last, ticket_in_name(file).value_or(0));
  // Of those with one ticket, the name decides.
  waiter.entry = {last + 1, fmt::format("wait-{}-{}{}{}", last + 1, first ? "." : "", waiter.id,
                                        requests_tag(waiter.needs.requests))};
  write(waiter.entry.file, waiter_text(waiter));
}

bool Table::remove(const std::string& file) const {
  return !file.empty() && unlinkat(directory_.get(), file.c_str(), 0) == 0;
}

bool Table::release(const Lease& lease, const std::string& message, std::optional<int> exit_code) const {
  if (!remove(lease.file)) return false;
  record_release(lease, message, exit_code);
  return true;
}

void Table::sweep(const TableContents& contents, const Strings& ended_waiters) const {
  for (const Lease& lease : contents.ended) release(lease, "found ended");
  for (const auto& file : ended_waiters) remove(file);
  if (ended_waiters.empty() && contents.presences.size() <= contents.queue.size()) return;
  for (const auto& file : contents.presences) {
    if (is_abandoned_presence(file)) remove(file);
  }
}

void Table::sweep() const {
  const TableContents contents = read();
  Strings ended_waiters;
  for (const QueueEntry& entry : contents.queue) {
    if (!read_waiter(entry)) ended_waiters.push_back(entry.file);
  }
  sweep(contents, ended_waiters);
}

}  // namespace gpuslot
