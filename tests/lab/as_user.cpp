// In the lab: runs a command as a user, in a delegated cgroup as after a login. The tests start it some ten thousand
// times, which is too often for a script.
// usage: as-user USER COMMAND [ARG...]
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using Text = std::array<char, 4096>;

void require(bool has_worked, const char* what) {
  if (!has_worked) err(1, "%s", what);
}

void enter_new_session(const passwd& user) {
  Text path{};
  std::snprintf(path.data(), path.size(), "/sys/fs/cgroup/%s/session.XXXXXX", user.pw_name);
  require(mkdtemp(path.data()) != nullptr && chmod(path.data(), 0755) == 0, path.data());
  DIR* session = opendir(path.data());
  require(session != nullptr, path.data());
  while (const dirent* entry = readdir(session)) {
    if (std::strcmp(entry->d_name, "..") != 0)
      require(fchownat(dirfd(session), entry->d_name, user.pw_uid, -1, 0) == 0, entry->d_name);
  }
  require(write(openat(dirfd(session), "cgroup.procs", O_WRONLY | O_CLOEXEC), "0", 1) == 1, "cgroup.procs");
}

void become(const passwd& user) {
  const char* scratch = std::getenv("LAB_SCRATCH");
  require(scratch != nullptr, "LAB_SCRATCH");
  Text temporary{};
  Text runtime{};
  std::snprintf(temporary.data(), temporary.size(), "%s/tmp", scratch);
  std::snprintf(runtime.data(), runtime.size(), "/run/user/%u", user.pw_uid);
  clearenv();
  setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 1);
  setenv("HOME", user.pw_dir, 1);
  setenv("USER", user.pw_name, 1);
  setenv("XDG_RUNTIME_DIR", runtime.data(), 1);
  setenv("TMPDIR", temporary.data(), 1);
  require(initgroups(user.pw_name, user.pw_gid) == 0 && setgid(user.pw_gid) == 0 && setuid(user.pw_uid) == 0,
          user.pw_name);
}

}  // namespace

int main(int count, char** words) {
  const passwd* user = count < 3 ? nullptr : getpwnam(words[1]);
  if (user == nullptr) errx(2, "usage: as-user USER COMMAND [ARG...]");
  enter_new_session(*user);
  require(chdir("/") == 0, "/");
  if (user->pw_uid != 0) become(*user);
  // As a shell does, it takes NAME=VALUE before the command.
  char** command = words + 2;
  for (; command[1] != nullptr && std::strchr(*command, '=') != nullptr; ++command) putenv(*command);
  execvp(*command, command);
  err(errno == ENOENT ? 127 : 126, "%s", *command);
}
