#include "sandbox.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <filesystem>

#include "report.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/installed.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot::suite {
namespace {

enum class Way { with_cgroup, as_root, as_user };

void mount_empty(const std::string& directory, const char* mode = "mode=755") {
  make_directories(directory);
  check(mount("gpuslot-suite", directory.c_str(), "tmpfs", MS_NOSUID, mode), "mount a tmpfs on", directory);
}

/// Puts a directory that can be added to in its place, with all of its entries but these.
void cover(const std::string& directory, const Strings& hidden) {
  const Fd old(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  mount_empty(directory);
  for (const auto& name : old ? list_directory(old) : Strings{}) {
    const std::string from = fmt::format("{}/{}", path_of(old), name);
    const std::string to = fmt::format("{}/{}", directory, name);
    // An entry may have gone since, or be closed to this user.
    struct stat entry {};
    if (contains(hidden, name) || lstat(from.c_str(), &entry) < 0) continue;
    if (S_ISLNK(entry.st_mode)) {
      attempt("copy a link", [&] { std::filesystem::copy_symlink(from, to); });
    } else {
      if (S_ISDIR(entry.st_mode)) {
        mkdir(to.c_str(), 0755);
      } else {
        mknod(to.c_str(), S_IFREG | 0644, 0);
      }
      mount(from.c_str(), to.c_str(), nullptr, MS_BIND | MS_REC, nullptr);
    }
  }
}

/// The C library has a function for it only from version 2.36.
void change_mount(const char* path, unsigned flags, mount_attr change) {
  check(syscall(SYS_mount_setattr, AT_FDCWD, path, flags, &change, sizeof change), "mount_setattr", path);
}

void unshare_user() {
  const std::string uids = fmt::format("0 {} 1", geteuid());
  const std::string gids = fmt::format("0 {} 1", getegid());
  check(unshare(CLONE_NEWUSER), "make a user namespace");
  write_attribute(AT_FDCWD, "/proc/self/setgroups", "deny");
  write_attribute(AT_FDCWD, "/proc/self/uid_map", uids);
  write_attribute(AT_FDCWD, "/proc/self/gid_map", gids);
}

/// podman gets a store and cgroups of its own, and cannot reach the host's systemd.
void cover_podman() {
  cover("/etc/containers", {"networks"});
  for (const char* users : {"", ".rootful", ".rootless"})
    cover(fmt::format("/etc/containers/containers{}.conf.d", users), {basename(paths::podman_drop_in)});
  replace_file(dirname(paths::podman_drop_in) + "/zz-gpuslot-suite.conf",
               "[containers]\nlog_driver = 'k8s-file'\npids_limit = 0\n"
               "[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n");
  constexpr const char* storage = "/etc/containers/gpuslot-suite-storage.conf";
  replace_file(storage, "[storage]\ndriver = 'vfs'\nrunroot = '/run/containers'\ngraphroot = '/var/lib/containers'\n");
  change_environment({{"CONTAINERS_STORAGE_CONF", storage}, {"CONTAINER_HOST", {}}, {"CONTAINER_CONNECTION", {}}});
}

void cover_files() {
  const Fd prefix = open_path(dirname(dirname(dirname(own_program()))), O_PATH);
  const std::string groups = read_attribute("/etc/group").value_or("");
  // With /sys read-only, no setting of a card can be changed. Nodes stay writable, but /dev gets no new one.
  change_mount("/", AT_RECURSIVE, {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE});
  change_mount("/proc", 0, {.attr_clr = MOUNT_ATTR_RDONLY});  // CUDA names its threads there
  cover("/run", {"gpuslot", basename(sandbox_prefix), "containers", "crun", "dbus", "libpod", "lock", "netns", "nscd",
                 "runc", "systemd", "user"});
  cover("/var/lib", {"gpuslot", "cni", "containers"});
  cover("/etc", {"gpuslot", "cni", "group"});
  replace_file("/etc/group", fmt::format("{}:x:0:\n{}\n", paths::group, groups));
  for (const char* spec : {paths::cdi_spec, paths::cdi_link}) cover(dirname(spec), {basename(spec)});
  cover_podman();
  for (const char* directory : {"/run/lock", "/tmp", "/var/tmp", "/dev/shm"}) mount_empty(directory, "mode=1777");
  make_directories(sandbox_prefix);
  check(mount(path_of(prefix).c_str(), sandbox_prefix, nullptr, MS_BIND | MS_REC, nullptr), "mount", sandbox_prefix);
  change_environment({{"TMPDIR", {}}, {"XDG_RUNTIME_DIR", {}}, {"DBUS_SESSION_BUS_ADDRESS", {}}});
}

void enter(Way way, const ScratchCgroup* cgroup) {
  if (way == Way::with_cgroup) cgroup->enter();
  if (way == Way::as_user) unshare_user();
  check(unshare(CLONE_NEWNS | (way == Way::with_cgroup ? CLONE_NEWCGROUP : 0)), "make a mount namespace");
  cover_files();
  if (way != Way::with_cgroup) return;
  check(umount2(paths::cgroups, MNT_DETACH), "unmount", paths::cgroups);
  check(mount("cgroup2", paths::cgroups, "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "mount",
        paths::cgroups);
  make_directories(cgroup_directory("/suite"));
  write_attribute(AT_FDCWD, cgroup_directory("/suite/cgroup.procs"), "0");
}

/// A child tries it first, as there is no way back from half way in.
std::string try_to_enter(Way way, const ScratchCgroup* cgroup) {
  const ChildResult trial = Child([&](const Channel& /*parent*/) {
                              enter(way, cgroup);
                              return 0;
                            }).finish(uptime() + std::chrono::seconds(30));
  if (trial.status != 0) return describe_end(trial);
  enter(way, cgroup);
  return "";
}

}  // namespace

Sandbox enter_sandbox(const ScratchCgroup* cgroup) {
  const std::string no_fence = !is_real_root()     ? "it needs the host's root"
                               : cgroup == nullptr ? "it needs a cgroup v2 that can be written"
                                                   : try_to_enter(Way::with_cgroup, cgroup);
  if (no_fence.empty() || (is_real_root() && try_to_enter(Way::as_root, nullptr).empty())) return {"", no_fence};
  return {try_to_enter(Way::as_user, nullptr), no_fence};
}

}  // namespace gpuslot::suite
