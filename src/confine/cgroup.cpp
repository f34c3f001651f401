#include "confine/cgroup.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr std::string_view scratch_prefix = "gpuslot-scratch-";

/// Removes a cgroup and those below it. Any process that is still in them, such as podman's pause process, moves to the
/// cgroup `outer`.
void remove_cgroups(const std::string& directory, const std::string& outer) {
  for (const auto& name : list_directory(directory)) {
    const std::string below = fmt::format("{}/{}", directory, name);
    if (exists(below + "/cgroup.procs")) remove_cgroups(below, outer);
  }
  const Fd processes(open((outer + "/cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC));
  for (const auto& pid : split(read_attribute(directory + "/cgroup.procs").value_or(""), '\n')) {
    if (write(processes.get(), pid.data(), pid.size()) < 0) continue;  // the process has ended
  }
  // A process that has been killed can no longer be moved, and takes a moment to leave.
  for (int tries = 0;; ++tries) {
    const bool is_busy = rmdir(directory.c_str()) != 0 && errno == EBUSY;
    if (!is_busy || tries >= 100) return;
    usleep(10000);
  }
}

}  // namespace

bool host_has_cgroup_v2() {
  struct statfs filesystem {};
  return statfs(paths::cgroups, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

bool jobs_can_have_cgroups() {
  return host_has_cgroup_v2() && access_error(fmt::format("{}/cgroup.procs", paths::cgroups)) != EROFS;
}

std::string cgroup_path_of(pid_t pid, std::string_view controller) {
  const bool unified = host_has_cgroup_v2();
  for (const auto& line : split(read_proc(pid, "cgroup").value_or(""), '\n')) {
    const Strings fields = split(line, ':');
    if (fields.size() >= 3 && (unified ? fields[0] == "0" : contains(split(fields[1], ','), controller))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  throw Error(fmt::format("process {} is in no {} cgroup", pid, controller));
}

Cgroup own_cgroup_of(pid_t container, std::string_view controller, uid_t owner) {
  const bool unified = host_has_cgroup_v2();
  if (!unified && owner != 0) {
    throw Error("a rootless container has no cgroup of its own on a cgroup v1 host",
                "boot with systemd.unified_cgroup_hierarchy=1");
  }
  Cgroup cgroup{cgroup_path_of(container, controller)};
  const std::string mount = unified ? paths::cgroups : fmt::format("{}/{}", paths::cgroups, controller);
  cgroup.directory = open_path(mount + cgroup.path, O_RDONLY | O_DIRECTORY);
  if (only_process_in(cgroup.directory) != container) {
    throw Error(
        fmt::format("the container has no cgroup of its own: it shares '{}'", cgroup.path),
        owner == 0
            ? "do not pass --cgroups=disabled"
            : "do not pass --cgroups=disabled; give the worker a delegated cgroup with: sudo loginctl enable-linger " +
                  user_name(owner));
  }
  return cgroup;
}

pid_t only_process_in(const Fd& cgroup) {
  const bool has_children = stat_of(cgroup).st_nlink > 2;
  return has_children ? 0 : parse_number<pid_t>(read_attribute("cgroup.procs", cgroup.get()).value_or("")).value_or(0);
}

std::string cgroup_directory(const std::string& path) { return paths::cgroups + (path == "/" ? "" : path); }

bool write_to_cgroup(const std::string& path, const char* file, std::string_view text) {
  return attempt("write to a cgroup", [&] { write_attribute(AT_FDCWD, cgroup_directory(path) + "/" + file, text); });
}

Fd make_cgroup(const std::string& directory, std::string_view prefix) {
  // A job may have its cgroup while it waits, so the parent can hold many. The more it holds, the smaller the share of
  // calls that look for abandoned cgroups.
  constexpr std::size_t looked_at_on_average = 16;
  const std::string parent = dirname(directory);
  const std::size_t one_in = 1 + stat_of(open_path(parent, O_PATH)).st_nlink / looked_at_on_average;
  if (std::hash<std::string>()(directory) % one_in == 0) {
    for (const auto& name : list_directory(parent)) {
      const auto maker = name.starts_with(prefix) ? parse_number<pid_t>(split(name, '-').at(2)) : std::nullopt;
      if (maker && !is_alive(with_pid_alone(*maker))) remove_cgroup(fmt::format("{}/{}", parent, name));
    }
  }
  check(mkdir(directory.c_str(), 0755), "make the cgroup", directory);
  // Whatever the umask, other users must be able to see whether the cgroup has a process.
  check(chmod(directory.c_str(), 0755), "chmod", directory);
  return open_path(directory, O_RDONLY | O_DIRECTORY);
}

bool remove_cgroup(const std::string& directory) {
  // systemd removes its scopes itself, and would miss the end of one that we had removed.
  if (directory.ends_with(".scope")) return false;
  if (rmdir(directory.c_str()) == 0 || errno == ENOENT) return true;
  if (errno != EBUSY || !read_attribute(directory + "/cgroup.events").value_or("").starts_with("populated 0"))
    return false;
  for (const auto& name : list_directory(directory)) remove_cgroup(fmt::format("{}/{}", directory, name));
  return rmdir(directory.c_str()) == 0;
}

void delegate(const Fd& cgroup, uid_t user) {
  for (const char* name : {".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads", "cgroup.kill"}) {
    if (fchownat(cgroup.get(), name, user, -1, 0) < 0 && errno != ENOENT) fail_errno("delegate the cgroup", name);
  }
}

std::string user_manager_cgroup(uid_t uid) {
  return fmt::format("/user.slice/user-{}.slice/user@{}.service", uid, uid);
}

Strings controllers_of(const std::string& path) {
  return split(read_attribute(fmt::format("{}{}/cgroup.controllers", paths::cgroups, path)).value_or(""), ' ');
}

ScratchCgroup::ScratchCgroup() : ScratchCgroup(cgroup_path_of(getpid(), "devices")) {}

ScratchCgroup::ScratchCgroup(const std::string& parent) {
  cgroup_.path =
      fmt::format("{}/{}{}-{}", parent == "/" ? "" : parent, scratch_prefix, getpid(), random_id().substr(0, 8));
  directory_ = fmt::format("{}{}{}", paths::cgroups, host_has_cgroup_v2() ? "" : "/devices", cgroup_.path);
  cgroup_.directory = make_cgroup(directory_, scratch_prefix);
}

ScratchCgroup::~ScratchCgroup() { remove_cgroups(directory_, dirname(directory_)); }

void ScratchCgroup::enter(pid_t pid) const {
  write_attribute(AT_FDCWD, directory_ + "/cgroup.procs", std::to_string(pid));
}

}  // namespace gpuslot
