#include "jobs/own_state.hpp"

#include <pwd.h>
#include <sys/resource.h>

#include "sys/error.hpp"

namespace gpuslot {
namespace {

/// Returns whether a path from an environment variable is a place for this user. `sudo` and `su` can leave one user
/// with the variables of another.
bool is_usable(const char* path) {
  if (path == nullptr || path[0] != '/') return false;
  std::string existing = path;
  while (existing.size() > 1 && !exists(existing)) existing = dirname(existing);
  return owner_of(existing) == geteuid() || (geteuid() != 0 && access(existing.c_str(), W_OK) == 0);
}

void make_private_directories(const std::string& path) {
  if (path.size() <= 1 || exists(path)) return;
  make_private_directories(dirname(path));
  if (mkdir(path.c_str(), 0700) < 0 && errno != EEXIST) fail_errno("make", path);
  check(chmod(path.c_str(), 0700), "chmod", path);  // whatever the umask
}

}  // namespace

std::string own_state_path() {
  if (const char* state = std::getenv("XDG_STATE_HOME"); is_usable(state)) return fmt::format("{}/gpuslot", state);
  const char* home = std::getenv("HOME");
  if (!is_usable(home)) {
    const passwd* entry = getpwuid(geteuid());
    if (entry == nullptr) throw Error("this user has no home", "set XDG_STATE_HOME");
    home = entry->pw_dir;
  }
  return fmt::format("{}/.local/state/gpuslot", home);
}

Fd open_own_state(const std::string& below, bool makes) {
  const std::string path = own_state_path() + (below.empty() ? "" : "/" + below);
  Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder && errno == ENOENT && !makes) return folder;
  if (!folder) {
    make_private_directories(path);
    folder = open_path(path, O_RDONLY | O_DIRECTORY);
  }
  if (const struct stat status = stat_of(folder); status.st_uid != geteuid() || (status.st_mode & 022) != 0)
    throw Error(quote(path) + " can be changed by another user", "make it your own, with mode 700");
  return folder;
}

Fd append_to_own_file(const Fd& folder, const std::string& name, std::string_view text) {
  Fd file = open_at(folder.get(), name, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
  const struct stat status = stat_of(file);
  if ((status.st_mode & 0777) != 0600) check(fchmod(file.get(), 0600), "chmod", name);
  // A write past `ulimit -f` would end this process with SIGXFSZ.
  rlimit limit{};
  check(getrlimit(RLIMIT_FSIZE, &limit), "getrlimit");
  if (static_cast<rlim_t>(status.st_size) + text.size() > limit.rlim_cur) fail_errno("write", name, EFBIG);
  write_all(file.get(), text, name);
  return file;
}

}  // namespace gpuslot
