#include "hooks/dev_directory.hpp"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "hardware/vendor.hpp"
#include "hooks/mounts.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/sandbox.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(Link, name, target)
GPUSLOT_JSON_FIELDS(DevContents, root, nodes, kept_nodes, other_nodes, links, variables, use_twins, own_dev)

namespace {

constexpr int as_directory = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

dev_t device_of(const Node& node) { return makedev(node.number.major, node.number.minor); }

void unmount(const Fd& directory, const std::string& name) {
  check(fchdir(directory.get()), "fchdir");
  check(umount2(name.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW), "unmount the container's", name);
}

/// Removes an entry, unmounting it first if need be. A directory is left in place, since it gives no access to a GPU
/// and may be the container's working directory.
void remove_entry(const Fd& directory, const std::string& name) {
  while (unlinkat(directory.get(), name.c_str(), 0) < 0 && errno != ENOENT && errno != EISDIR) {
    if (errno != EBUSY) fail_errno("remove the container's", name);
    unmount(directory, name);
  }
}

/// Opens a directory in the container's own /dev, making it if need be. A directory that is mounted from the host is
/// unmounted, and never changed.
Fd own_directory(const Fd& dev, const std::string& name) {
  while (true) {
    if (mkdirat(dev.get(), name.c_str(), 0755) < 0 && errno != EEXIST) fail_errno("make the container's", name);
    Fd directory = open_at(dev.get(), name, as_directory);
    if (stat_of(directory).st_dev == stat_of(dev).st_dev) return directory;
    unmount(dev, name);
  }
}

/// Mounts an empty directory over this one, and returns the empty one. That is faster than removing the entries: under
/// a rootless runtime each node is a mount, and the kernel takes a grace period to remove each. The hidden nodes are
/// behind the fence as well.
Fd cover(const Fd& directory) {
  constexpr const char* name = ".gpuslot";
  check(mkdirat(directory.get(), name, 0755), "make the container's", name);
  const Fd empty(check(clone_mount(directory.get(), name), "take the folder", name));
  check(attach_mount(empty.get(), directory.get(), ""), "mount", name);
  return open_at(empty.get(), ".", as_directory);
}

Fd take_twin(const Node& node) {
  const std::string path = paths::twin_of(node.path);
  Fd twin(clone_mount(AT_FDCWD, path.c_str()));
  if (!twin && errno == ENOENT) {
    throw Error(fmt::format("'{}' is not in view", path),
                "sudo gpuslot setup; if this user ran podman before that, also: podman system migrate");
  }
  check(twin.get(), "take the node", path);
  if (stat_of(twin).st_rdev != device_of(node)) throw Error(quote(path) + " is stale", "sudo gpuslot setup");
  return twin;
}

void place(const Fd& directory, const Node& node, const Fd& twin) {
  const std::string name = basename(node.path);
  if (!twin) {
    remove_entry(directory, name);
    check(mknodat(directory.get(), name.c_str(), S_IFCHR | 0666, device_of(node)), "make", node.path);
    return;
  }
  if (mknodat(directory.get(), name.c_str(), S_IFREG | 0666, 0) < 0 && errno != EEXIST) fail_errno("make", node.path);
  check(attach_mount(twin.get(), directory.get(), name.c_str()), "mount", node.path);
}

Fd open_dev(const std::string& root, const std::string& host_mounts) {
  Fd dev(open((root + "/dev").c_str(), as_directory | O_CLOEXEC));
  if (!dev && (errno == ELOOP || errno == ENOTDIR))
    throw Error("the image's /dev is not a plain folder", "build the image with /dev as a folder");
  check(dev.get(), "open", root + "/dev");
  // A link in the image can lead a volume to /dev. The runtime's tmpfs is one that the host does not have.
  const dev_t filesystem = stat_of(dev).st_dev;
  if (host_mounts.find(fmt::format(" {} ", DeviceNumber{major(filesystem), minor(filesystem)}.str())) !=
      std::string::npos) {
    throw Error("the container's /dev is not the one that the runtime made",
                "build the image with /dev as a folder, and mount nothing over it");
  }
  return dev;
}

void fill(const DevContents& contents, const std::string& host_mounts) {
  const Fd dev = open_dev(contents.root, host_mounts);
  const auto twins =
      mapped(contents.nodes, [&](const Node& node) { return contents.use_twins ? take_twin(node) : Fd(); });

  // Files can only be made here by an id of the container's, and that id may not be able to walk any path above.
  const struct stat owner = stat_of(dev);
  setfsgid(owner.st_gid);
  setfsuid(owner.st_uid);

  std::map<std::string, Fd> directories;
  const Strings present = list_directory(dev);
  for (const std::string& path : gpu_directories()) {
    const std::string name = basename(path);
    const auto is_here = [&](const Node& node) { return dirname(node.path) == path; };
    if (!contains(present, name) && std::ranges::none_of(contents.nodes, is_here)) continue;
    Fd directory = own_directory(dev, name);
    const auto is_wanted = [&](const std::string& entry) {
      const auto is_it = [&](const Node& node) { return is_here(node) && basename(node.path) == entry; };
      return std::ranges::any_of(contents.nodes, is_it) || std::ranges::any_of(contents.kept_nodes, is_it);
    };
    if (!std::ranges::all_of(list_directory(directory), is_wanted)) directory = cover(directory);
    directories[path] = std::move(directory);
  }
  for (const Node& node : contents.other_nodes) {
    if (dirname(node.path) == "/dev") remove_entry(dev, basename(node.path));
  }
  for (std::size_t index = 0; index < twins.size(); ++index) {
    const std::string directory = dirname(contents.nodes[index].path);
    place(directory == "/dev" ? dev : directories.at(directory), contents.nodes[index], twins[index]);
  }
  if (!contents.links.empty()) {
    const Fd by_path = own_directory(directories.at("/dev/dri"), "by-path");
    for (const Link& link : contents.links) {
      check(symlinkat(link.target.c_str(), by_path.get(), link.name.c_str()), "make the link", link.name);
    }
  }
  remove_entry(dev, paths::container_variables);
  const Fd file = open_at(dev.get(), paths::container_variables, O_WRONLY | O_CREAT | O_EXCL, 0644);
  write_all(file.get(), contents.variables, paths::container_variables);
}

/// Returns whether a mount that is made below this directory would show outside the container too.
bool passes_mounts_on(const Fd& directory, const Fd& proc) {
  struct statx status {};
  check(statx(directory.get(), "", AT_EMPTY_PATH, STATX_MNT_ID, &status), "statx");
  for (const auto& line :
       split(read_all(open_at(proc.get(), "mountinfo", O_RDONLY).get(), "mountinfo", 64 * mebibyte), '\n')) {
    if (line.starts_with(fmt::format("{} ", status.stx_mnt_id))) return line.find(" shared:") < line.find(" - ");
  }
  return true;
}

/// Mounts the twins over the GPU nodes of a container that has the host's /dev, as in toolbox. The host's nodes belong
/// to groups that the container does not have.
void cover_hosts_nodes(const DevContents& contents, const Fd& proc) {
  const std::string fix = "leave out the volume at /dev, or give it as --volume /dev:/dev:rslave";
  for (const Node& node : contents.nodes) {
    Fd target = open_path(contents.root, O_PATH | O_DIRECTORY);
    for (const auto& name : split(node.path.substr(1), '/')) {
      target = Fd(openat(target.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    }
    if (!target || !S_ISCHR(stat_of(target).st_mode) || stat_of(target).st_rdev != device_of(node)) {
      throw Error(fmt::format("the container's /dev is a volume that lacks '{}'", node.path), fix);
    }
    if ((stat_of(target).st_mode & 0666) == 0666) continue;
    if (!passes_mounts_on(target, proc)) {
      check(attach_mount(take_twin(node).get(), target.get(), ""), "mount", node.path);
    } else if (contents.use_twins) {
      throw Error(fmt::format("the container could not open '{}' in a /dev that it shares with the host", node.path),
                  fix);
    }
  }
}

int run_child(const ProcessId& container, const Channel& parent) {
  const Fd pidfd = check_liveness(container).pidfd;
  if (!pidfd) throw Error("the container ended before it started");
  const std::string host_mounts = read_file("/proc/self/mountinfo", 64 * mebibyte).value_or("");
  const Fd proc = open_path("/proc/self", O_PATH | O_DIRECTORY);
  // Under podman the hook is root in a user namespace above the container's. A bare rootless runtime has no such
  // namespace, so there the hook must enter the container's.
  const int namespaces = CLONE_NEWNS | (geteuid() == 0 ? 0 : CLONE_NEWUSER);
  umask(0);
  restrict_system_calls({"fchdir",  "fstat",     "fstat64",    "getdents64", "lseek",      "_llseek",
                         "mkdirat", "mknodat",   "move_mount", "newfstatat", "open_tree",  "openat",
                         "read",    "setfsgid",  "setfsgid32", "setfsuid",   "setfsuid32", "setns",
                         "statx",   "symlinkat", "umount2",    "unlinkat",   "send",       "sendto"});
  const auto orders = parent.receive();
  if (!orders) return 0;
  const DevContents contents = orders->get<DevContents>();
  check(setns(pidfd.get(), namespaces), "enter the container's mount namespace");
  if (contents.own_dev) {
    fill(contents, host_mounts);
  } else {
    cover_hosts_nodes(contents, proc);
  }
  // This message reaches the parent well before the kernel has finished ending this process.
  parent.send({{"done", true}});
  return 0;
}

}  // namespace

DevFiller::DevFiller(const ProcessId& container)
    : child_(fork_child([&](const Channel& parent) { return run_child(container, parent); })) {}

void DevFiller::start(const DevContents& contents) const { child_.channel.send(contents); }

void DevFiller::finish() const {
  if (!child_.channel.receive())
    throw Error("filling the container's /dev ended with " + describe_status(wait_for(child_.pid)));
}

}  // namespace gpuslot
