#include "leases/trust.hpp"

#include <sys/xattr.h>

#include <cerrno>

#include "leases/file_format.hpp"
#include "leases/job_search.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t largest_file = std::size_t{256} << 10;
constexpr const char* roots_mark = "security.gpuslot";
constexpr uid_t nobody = 65534;

struct MembersFile {
  Fd file;
  struct stat status {};

  /// Where the kernel cannot name the owner, the file's own claim serves for names and counts. It can claim to be
  /// neither ours nor root's, which are the only owners whose leases we join or end.
  [[nodiscard]] uid_t owner(uid_t claimed) const {
    if (in_first_user_namespace()) return status.st_uid;
    if (status.st_uid == geteuid()) return host_uid();
    if (fgetxattr(file.get(), roots_mark, nullptr, 0) >= 0) return 0;
    return claimed == 0 || claimed == host_uid() ? nobody : claimed;
  }

  /// A member may give a second name to any file that they can write, even one of root's, and remove the first.
  [[nodiscard]] bool is_owners_word() const { return status.st_nlink <= 1 && (status.st_mode & 022) == 0; }

  /// Throws unless it is a plain, readable file of a sane size.
  [[nodiscard]] std::string text() const {
    if (!file || !S_ISREG(status.st_mode)) throw Error("it is no plain file");
    if (!is_owners_word()) throw Error("someone other than its owner may have written it");
    return read_all(file.get(), "it", largest_file);
  }
};

std::optional<MembersFile> open_members_file(const Fd& directory, const std::string& name) {
  MembersFile opened{Fd(openat(directory.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC))};
  if (!opened.file && !contains(std::array{ENOENT, ELOOP, EACCES, ENXIO}, errno)) fail_errno("open the lease", name);
  if (opened.file) opened.status = stat_of(opened.file);
  if (!opened.file && fstatat(directory.get(), name.c_str(), &opened.status, AT_SYMLINK_NOFOLLOW) < 0)
    return std::nullopt;
  return opened;
}

bool is_cgroup_of(const std::string& path, uid_t owner) {
  const auto found = owner_of(paths::cgroups + path);
  // In a user namespace we can act on no cgroup but our own in any case.
  return path.starts_with('/') && is_made_of(basename(path), "-.") && basename(path).starts_with(paths::job_cgroup) &&
         path.find("/..") == std::string::npos && !contains(path, '\0') && found &&
         (found == owner || !in_first_user_namespace());
}

}  // namespace

std::optional<Lease> read_lease_file(const Fd& directory, const std::string& name) {
  std::optional<Lease> lease = lease_named(name);
  const auto opened = lease ? open_members_file(directory, name) : std::nullopt;
  if (!opened) return std::nullopt;
  lease->holder.uid = nobody;
  if (auto parsed = attempt([&] { return parse_lease(opened->text()); })) {
    parsed->held.numbers = std::move(lease->held.numbers);
    parsed->file = name;
    lease = std::move(parsed);
  }
  lease->holder.uid = opened->owner(lease->holder.uid);
  lease->written_ns = std::int64_t{opened->status.st_ctim.tv_sec} * 1000000000 + opened->status.st_ctim.tv_nsec;
  return lease;
}

std::optional<Waiter> read_waiter_file(const Fd& directory, const std::string& name) {
  const auto opened = open_members_file(directory, name);
  if (!opened) return std::nullopt;
  auto waiter = attempt([&] { return parse_waiter(opened->text()); });
  if (waiter) waiter->holder.uid = opened->owner(waiter->holder.uid);
  return waiter;
}

void drop_false_claims(Lease& lease, const Leases& leases, bool even_containers) {
  if (!lease.cgroup.empty() && !(lease.is_run() && is_cgroup_of(lease.cgroup, lease.holder.uid))) lease.cgroup.clear();
  if (lease.holder.uid == 0 || lease.nesting.parent.empty() ||
      (lease.holder.kind == HolderKind::container && !even_containers))
    return;
  const std::vector<ProcessId> processes = lease.holder.processes.all();
  const auto is_false = [&](const Lease& job) {
    const auto is_there = [&](const ProcessId& id) {
      return process_of_user(id, lease.holder.uid) && runs_under(job, id.pid);
    };
    return job.holder.uid == 0 && is_inside(lease, job, leases) && std::ranges::none_of(processes, is_there) &&
           (std::ranges::any_of(processes, is_alive) || is_populated(lease.cgroup));
  };
  if (std::ranges::any_of(leases, is_false)) lease.nesting = {.counted_in = lease.nesting.counted_in};
}

void mark_as_roots(const Fd& file) { fsetxattr(file.get(), roots_mark, "", 0, XATTR_CREATE); }

bool may_end(const Holder& holder) { return holder.uid == host_uid() || is_real_root(); }

}  // namespace gpuslot
