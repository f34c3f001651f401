#include "setup/directories.hpp"

#include <grp.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <array>

#include "leases/last_holders.hpp"
#include "leases/ledger.hpp"
#include "leases/log.hpp"
#include "leases/log_files.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

void set_access(const Fd& file, const std::string& path, gid_t group, mode_t mode) {
  check(fchown(file.get(), 0, group), "chown", path);
  check(fchmod(file.get(), mode), "chmod", path);
}

void make_directory(const std::string& path, gid_t group, mode_t mode) {
  make_directories(path);
  set_access(open_path(path, O_RDONLY | O_DIRECTORY), path, group, mode);
}

/// Gives a twin the SELinux label of its node. SELinux lets no container open a node that has the label of a plain
/// tmpfs.
void copy_label(const std::string& node, const std::string& twin) {
  constexpr const char* name = "security.selinux";
  std::array<char, 4096> label{};
  const ssize_t length = getxattr(node.c_str(), name, label.data(), label.size());
  if (length > 0)
    check(lsetxattr(twin.c_str(), name, label.data(), static_cast<std::size_t>(length), 0), "label", twin);
}

/// Makes the file if it is absent, and gives it to root with this mode. A group-writable file is replaced by a copy: up
/// to release 0.4 members could write these files, and a member may still have one open.
void make_file(const std::string& path, mode_t mode) {
  const Fd file = open_path(path, O_RDONLY | O_CREAT | O_NOFOLLOW, 0600);
  if ((stat_of(file).st_mode & S_IWGRP) == 0) {
    set_access(file, path, 0, mode);
    return;
  }
  constexpr std::size_t largest_copy = 256 * mebibyte;
  const std::string copy = path + ".new";
  const Fd written = open_path(copy, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
  write_all(written.get(), read_end(file, 0, largest_copy, path), copy);
  set_access(written, copy, 0, mode);
  check(fsync(written.get()), "sync", copy);
  check(rename(copy.c_str(), path.c_str()), "replace", path);
}

}  // namespace

gid_t ensure_group() {
  if (getgrnam(paths::group) == nullptr) output_of({"/usr/sbin/groupadd", "--system", paths::group});
  const group* found = getgrnam(paths::group);
  if (found == nullptr) throw Error("the group gpuslot could not be made", "sudo groupadd --system gpuslot");
  return found->gr_gid;
}

void make_run_directories() {
  for (const char* path : {paths::run, paths::leases, paths::queue, paths::trespass, paths::notices, paths::work})
    make_directory(path, 0, 0755);
  make_file(paths::last_holders, 0644);
  const int error = posix_fallocate(open_path(paths::last_holders, O_WRONLY | O_NOFOLLOW).get(), 0, last_holders_size);
  if (error != 0) warn("warning: " + errno_text("set space aside for", paths::last_holders, error));
  make_file(paths::probe_lock, 0600);
}

void make_state_directory() {
  make_directory(paths::state, 0, 0755);
  with_log_lock([](bool /*has_lock*/) {
    make_file(paths::history, 0644);
    make_file(paths::old_history, 0644);
    if (!exists(paths::ledger)) replace_file(paths::ledger, new_ledger(read_history().events));
    make_file(paths::ledger, 0644);
  });
  reserve_log_space(open_path(paths::history, O_WRONLY | O_NOFOLLOW));
}

void make_twins(const std::vector<Node>& nodes, gid_t group) {
  make_directories(paths::twins);
  if (stat_of(open_path(paths::twins, O_PATH)).st_dev == stat_of(open_path(paths::run, O_PATH)).st_dev) {
    check(mount("gpuslot", paths::twins, "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=700,size=64k"), "mount", paths::twins);
  }
  make_directory(paths::twins, group, 0750);
  for (const Node& node : nodes) {
    const std::string twin = paths::twin_of(node.path);
    const dev_t number = makedev(node.number.major, node.number.minor);
    struct stat old {};
    if (lstat(twin.c_str(), &old) < 0 || old.st_rdev != number || old.st_mode != (S_IFCHR | 0666)) {
      unlink(twin.c_str());  // a container that has the old twin mounted keeps it
      check(mknod(twin.c_str(), S_IFCHR, number), "make", twin);
      check(chmod(twin.c_str(), 0666), "chmod", twin);
    }
    copy_label(node.path, twin);
  }
}

void remove_twins_except(const std::vector<Node>& nodes) {
  const Fd directory = open_path(paths::twins, O_RDONLY | O_DIRECTORY);
  const Strings names = mapped(nodes, [](const Node& node) { return basename(node.path); });
  for (const auto& name : list_directory(directory)) {
    if (!contains(names, name)) check(unlinkat(directory.get(), name.c_str(), 0), "remove the twin", name);
  }
}

}  // namespace gpuslot
