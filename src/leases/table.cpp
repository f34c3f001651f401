#include "leases/table.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t largest_claim = std::size_t{256} << 10;
constexpr Duration lock_patience = std::chrono::seconds(20);

/// "lease-PID-RANDOM" or "wait-TICKET-RANDOM.TAG". The pid lets a lease end even if its text is damaged.
struct FileName {
  bool is_lease;
  std::uint64_t number;

  static std::optional<FileName> parse(const std::string& name) {
    const Strings parts = split(name, '-');
    const auto number = parts.size() == 3 ? parse_number<std::uint64_t>(parts[1]) : std::nullopt;
    if (!number || *number == 0 || *number >= std::uint64_t{1} << 62) return std::nullopt;
    if (parts[0] != "wait" && (parts[0] != "lease" || !std::in_range<pid_t>(*number))) return std::nullopt;
    return FileName{parts[0] == "lease", *number};
  }
};

/// Nothing if the file has gone since it was listed.
std::optional<Claim> read_claim(const Fd& folder, const std::string& name) {
  const Fd file(openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file && errno != ELOOP && errno != EACCES && errno != ENXIO) fail_errno("open the lease", name);
  try {
    if (file && S_ISREG(stat_of(file).st_mode)) return parse_claim(read_all(file.get(), name, largest_claim));
  } catch (const std::exception&) {
    return Claim{.id = name, .damaged = true};
  }
  return Claim{.id = name, .damaged = true};
}

bool is_alive(Claim& claim) {
  if (!claim.damaged && (claim.boot != boot_id() || (claim.deadline && *claim.deadline <= uptime()))) return false;
  return std::ranges::any_of(claim.processes, [&](const ProcessId& process) {
    const Liveness liveness = look_at(process);
    claim.stopped = liveness.stopped;
    return liveness.alive;
  });
}

/// The end of a waiter's file name. Releases may differ in it, at the cost of some needless wakes.
std::string requests_tag(const Strings& requests) {
  return "." + hex(std::hash<std::string>()(join(requests, " ")), 16);
}

}  // namespace

bool Place::may_ask_for(const Strings& requests) const { return file.ends_with(requests_tag(requests)); }

Table::Table(Access access) : folder_(open(paths::leases, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (!folder_ && errno == ENOENT) throw Error("this host is not set up. Fix: sudo gpuslot setup");
  check(folder_.get(), "open", paths::leases);
  if (access == Access::read) return;
  lock_ = Fd(open(paths::lease_lock, O_RDWR | O_CLOEXEC));
  if (!lock_ && errno == EACCES) {
    const std::string user = user_name(host_uid());
    throw Error(user + " is not in the group gpuslot. Fix: sudo usermod -aG gpuslot " + user + ", then log in again");
  }
  if (!lock_ && errno == ENOENT) throw Error("this host is not set up. Fix: sudo gpuslot setup");
  check(lock_.get(), "open", paths::lease_lock);
}

std::optional<FileLock> Table::lock() const {
  if (!lock_) return std::nullopt;
  FileLock held(lock_, lock_patience);
  if (!held) {
    throw Error("a stopped process has kept the lease lock for " + format_duration(lock_patience) +
                    ". See: sudo lslocks | grep gpuslot",
                Exit::timed_out);
  }
  // Whoever opens the new one would not be kept out.
  if (stat_of(lock_).st_nlink == 0) throw Error("the lease lock was removed. Fix: sudo gpuslot setup, and start again");
  return held;
}

Claims Table::read_leases() const {
  Claims claims;
  for (const auto& file : list_folder(folder_)) {
    const auto name = FileName::parse(file);
    if (name && !name->is_lease) claims.unread.push_back({name->number, file});
    auto lease = name && name->is_lease ? read_claim(folder_, file) : std::nullopt;
    if (!lease) continue;
    lease->file = file;
    if (lease->damaged) lease->processes = {with_pid_alone(static_cast<pid_t>(name->number))};
    (is_alive(*lease) ? claims.leases : claims.ended).push_back(std::move(*lease));
  }
  std::ranges::sort(claims.unread, {}, &Place::ticket);
  std::ranges::stable_sort(claims.leases, {}, &Claim::since);
  return claims;
}

std::optional<Claim> Table::read_waiter(const Place& place, Claims& claims) const {
  auto waiter = read_claim(folder_, place.file);
  if (!waiter) return std::nullopt;
  waiter->file = place.file;
  waiter->ticket = place.ticket;
  if (is_alive(*waiter)) return waiter;
  claims.ended.push_back(std::move(*waiter));
  return std::nullopt;
}

Claims Table::read() const {
  Claims claims = read_leases();
  for (const Place& place : std::exchange(claims.unread, {})) {
    if (auto waiter = read_waiter(place, claims)) claims.queue.push_back(std::move(*waiter));
  }
  return claims;
}

void Table::write(const std::string& name, const Claim& claim, std::optional<uid_t> owner) const {
  // The file gets its name once it is whole, so a writer that is killed leaves nothing behind.
  const Fd file(check(openat(folder_.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644), "write in", paths::leases));
  check(fchmod(file.get(), 0644), "chmod", name);
  if (owner) check(fchown(file.get(), *owner, static_cast<gid_t>(-1)), "chown", name);
  write_all(file.get(), claim_text(claim), paths::leases);
  const std::string draft = "/proc/self/fd/" + std::to_string(file.get());
  check(linkat(AT_FDCWD, draft.c_str(), folder_.get(), name.c_str(), AT_SYMLINK_FOLLOW), "link", name);
}

void Table::store(Claim& lease) const {
  const std::string name = "lease-" + std::to_string(lease.processes.front().pid) + "-" + random_id();
  write(name, lease);
  remove(lease);
  lease.file = name;
  lease.ticket = 0;
}

bool Table::restore(const Claim& lease) const {
  const std::string prefix = "lease-" + std::to_string(lease.processes.front().pid) + "-";
  if (!lease.file.starts_with(prefix) || !FileName::parse(lease.file) || !is_made_of(lease.file, "-")) return false;
  const std::string draft = prefix + random_id();
  write(draft, lease, lease.uid);
  if (renameat(folder_.get(), draft.c_str(), folder_.get(), lease.file.c_str()) == 0) return true;
  unlinkat(folder_.get(), draft.c_str(), 0);
  return false;
}

void Table::enqueue(Claim& waiter) const {
  waiter.ticket = 1;
  for (const auto& file : list_folder(folder_)) {
    const auto name = FileName::parse(file);
    if (name && !name->is_lease) waiter.ticket = std::max(waiter.ticket, name->number + 1);
  }
  waiter.file = "wait-" + std::to_string(waiter.ticket) + "-" + random_id() + requests_tag(waiter.requests);
  write(waiter.file, waiter);
}

bool Table::remove(const Claim& claim) const {
  return !claim.file.empty() && unlinkat(folder_.get(), claim.file.c_str(), 0) == 0;
}

bool Table::release(const Claim& lease, const std::string& message) const {
  if (!remove(lease)) return false;
  if (!lease.is_logged()) return true;
  Event event = lease.event("released");
  event.held = uptime() - lease.since;
  event.message = message;
  event.lease_file = lease.file;
  record(event);
  return true;
}

void Table::sweep(const Claims& claims) const {
  for (const Claim& claim : claims.ended) release(claim, "found ended");
}

}  // namespace gpuslot
