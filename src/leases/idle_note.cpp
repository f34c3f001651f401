#include "leases/idle_note.hpp"

#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// "" if it can have none.
std::string idle_note_path(const Lease& lease) {
  if (lease.damaged || uptime() < lease.since + earliest_idle_note || !is_made_of(lease.id, "")) return "";
  return fmt::format("{}/idle-{}-{}", paths::leases, lease.holder.uid, lease.id);
}

/// Inside a user namespace, our own id is another, and other users' ids cannot be told apart.
bool is_owners_note(const Fd& file, const Lease& lease) {
  struct stat status {};
  if (fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1) return false;
  return lease.holder.uid == host_uid() ? status.st_uid == geteuid()
                                        : status.st_uid == lease.holder.uid || !in_first_user_namespace();
}

}  // namespace

// In place and always at one length, since a file that leaves the directory wakes waiters.
void store_idle_note(const Lease& lease, const IdleNote& note) {
  const Fd file(open(idle_note_path(lease).c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644));
  if (!is_owners_note(file, lease)) return;
  fchmod(file.get(), 0644);
  const std::string text = fmt::format("{:015} {:015} {:015}\n", note.time.observed.count(), note.time.idle.count(),
                                       note.forfeit_since.count());
  std::ignore = write(file.get(), text.data(), text.size());
}

IdleNote load_idle_note(const Lease& lease) {
  const std::string path = idle_note_path(lease);
  if (path.empty()) return {};
  const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 64> text{};
  if (!is_owners_note(file, lease) || read(file.get(), text.data(), text.size() - 1) < 0) return {};
  const auto times = mapped(split(trim(text.data()), ' '), [](const std::string& word) {
    return std::clamp(Duration(parse_number<std::int64_t>(word).value_or(0)), Duration(0), uptime());
  });
  if (times.size() != 3) return {};
  return {{.idle = std::min(times[0], times[1]), .observed = times[0]}, times[2]};
}

void remove_idle_note(const Lease& lease) {
  if (const std::string path = idle_note_path(lease); !path.empty()) unlink(path.c_str());
}

}  // namespace gpuslot
