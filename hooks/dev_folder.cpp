#include "hooks/dev_folder.hpp"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "hardware/vendor.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/sandbox.hpp"

namespace gpuslot {
namespace {

constexpr int as_folder = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

dev_t device_of(const Node& node) { return makedev(node.number.major, node.number.minor); }

void unmount(const Fd& folder, const std::string& name) {
  check(fchdir(folder.get()), "fchdir");
  check(umount2(name.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW), "unmount the container's", name);
}

/// Folders are left: they hold no access, and may be the container's working directory.
void remove_entry(const Fd& folder, const std::string& name) {
  while (unlinkat(folder.get(), name.c_str(), 0) < 0 && errno != ENOENT && errno != EISDIR) {
    if (errno != EBUSY) fail_errno("remove the container's", name);
    unmount(folder, name);
  }
}

/// A folder in the container's own /dev. One that is mounted from the host is unmounted, never changed.
Fd own_folder(const Fd& dev, const std::string& name) {
  while (true) {
    if (mkdirat(dev.get(), name.c_str(), 0755) < 0 && errno != EEXIST) fail_errno("make the container's", name);
    Fd folder = open_at(dev.get(), name, as_folder);
    if (stat_of(folder).st_dev == stat_of(dev).st_dev) return folder;
    unmount(dev, name);
  }
}

/// Hides all that is in a folder under an empty one, and returns that. Under a rootless runtime each node is a mount,
/// and the kernel takes a grace period to remove each. What is hidden is behind the fence as well.
Fd cover(const Fd& folder) {
  constexpr const char* name = ".gpuslot";
  check(mkdirat(folder.get(), name, 0755), "make the container's", name);
  const Fd empty(check(open_tree(folder.get(), name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "take the folder", name));
  check(move_mount(empty.get(), "", folder.get(), "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH), "mount",
        name);
  return open_at(empty.get(), ".", as_folder);
}

Fd take_twin(const Node& node) {
  const std::string path = paths::twin_of(node.path);
  Fd twin(open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  if (!twin && errno == ENOENT) {
    throw Error(
        fmt::format("'{}' is not in view. Fix: sudo gpuslot setup; if this user ran podman before that, also: podman "
                    "system migrate",
                    path));
  }
  check(twin.get(), "take the node", path);
  if (stat_of(twin).st_rdev != device_of(node)) throw Error(quote(path) + " is stale. Fix: sudo gpuslot setup");
  return twin;
}

void place(const Fd& folder, const Node& node, const Fd& twin) {
  const std::string name = name_of(node.path);
  if (!twin) {
    remove_entry(folder, name);
    check(mknodat(folder.get(), name.c_str(), S_IFCHR | 0666, device_of(node)), "make", node.path);
    return;
  }
  if (mknodat(folder.get(), name.c_str(), S_IFREG | 0666, 0) < 0 && errno != EEXIST) fail_errno("make", node.path);
  check(move_mount(twin.get(), "", folder.get(), name.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "mount", node.path);
}

Fd open_dev(const std::string& root, const std::string& host_mounts) {
  Fd dev(open((root + "/dev").c_str(), as_folder | O_CLOEXEC));
  if (!dev && (errno == ELOOP || errno == ENOTDIR))
    throw Error("the image's /dev is not a plain folder. Fix: build the image with /dev as a folder");
  check(dev.get(), "open", root + "/dev");
  // A link in the image can lead a volume to /dev. The runtime's tmpfs is one that the host does not have.
  const dev_t filesystem = stat_of(dev).st_dev;
  if (host_mounts.find(fmt::format(" {} ", DeviceNumber{major(filesystem), minor(filesystem)}.str())) !=
      std::string::npos) {
    throw Error(
        "the container's /dev is not the one that the runtime made. Fix: build the image with /dev as a folder, and "
        "mount nothing over it");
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

  std::map<std::string, Fd> folders;
  const Strings present = list_folder(dev);
  for (const std::string& path : gpu_folders()) {
    const std::string name = name_of(path);
    const auto is_here = [&](const Node& node) { return parent_of(node.path) == path; };
    if (!contains(present, name) && std::ranges::none_of(contents.nodes, is_here)) continue;
    Fd folder = own_folder(dev, name);
    const auto is_leased = [&](const std::string& entry) {
      return std::ranges::any_of(contents.nodes,
                                 [&](const Node& node) { return is_here(node) && name_of(node.path) == entry; });
    };
    if (!std::ranges::all_of(list_folder(folder), is_leased)) folder = cover(folder);
    folders[path] = std::move(folder);
  }
  for (const Node& node : contents.other_nodes) {
    if (parent_of(node.path) == "/dev") remove_entry(dev, name_of(node.path));
  }
  for (std::size_t index = 0; index < twins.size(); ++index) {
    const std::string folder = parent_of(contents.nodes[index].path);
    place(folder == "/dev" ? dev : folders.at(folder), contents.nodes[index], twins[index]);
  }
  if (!contents.links.empty()) {
    const Fd by_path = own_folder(folders.at("/dev/dri"), "by-path");
    for (const Link& link : contents.links) {
      check(symlinkat(link.target.c_str(), by_path.get(), link.name.c_str()), "make the link", link.name);
    }
  }
  remove_entry(dev, paths::container_variables);
  const Fd file = open_at(dev.get(), paths::container_variables, O_WRONLY | O_CREAT | O_EXCL, 0644);
  write_all(file.get(), contents.variables, paths::container_variables);
}

/// Whether a mount that is made below this folder would show outside the container too.
bool passes_mounts_on(const Fd& folder, const Fd& proc) {
  struct statx status {};
  check(statx(folder.get(), "", AT_EMPTY_PATH, STATX_MNT_ID, &status), "statx");
  for (const auto& line :
       split(read_all(open_at(proc.get(), "mountinfo", O_RDONLY).get(), "mountinfo", 64 * mebibyte), '\n')) {
    if (line.starts_with(fmt::format("{} ", status.stx_mnt_id))) return line.find(" shared:") < line.find(" - ");
  }
  return true;
}

/// For a container that has the host's /dev, as in toolbox. Its nodes belong to groups that the container does not
/// have.
void cover_hosts_nodes(const DevContents& contents, const Fd& proc) {
  const std::string fix = ". Fix: leave out the volume at /dev, or give it as --volume /dev:/dev:rslave";
  for (const Node& node : contents.nodes) {
    Fd target = open_path(contents.root, O_PATH | O_DIRECTORY);
    for (const auto& name : split(node.path.substr(1), '/')) {
      target = Fd(openat(target.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    }
    if (!target || !S_ISCHR(stat_of(target).st_mode) || stat_of(target).st_rdev != device_of(node)) {
      throw Error(fmt::format("the container's /dev is a volume that lacks '{}'{}", node.path, fix));
    }
    if ((stat_of(target).st_mode & 0666) == 0666) continue;
    if (!passes_mounts_on(target, proc)) {
      check(move_mount(take_twin(node).get(), "", target.get(), "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
            "mount", node.path);
    } else if (contents.use_twins) {
      throw Error(
          fmt::format("the container could not open '{}' in a /dev that it shares with the host{}", node.path, fix));
    }
  }
}

/// Fields between NULs. The last is fixed, to show that the parent did not die half way.
std::string encode_contents(const DevContents& contents) {
  const auto list = [](const std::vector<Node>& nodes) { return join(mapped(nodes, std::mem_fn(&Node::str)), "\n"); };
  const Strings links =
      mapped(contents.links, [](const Link& link) { return fmt::format("{} {}", link.target, link.name); });
  return join({contents.root, list(contents.nodes), list(contents.other_nodes), join(links, "\n"), contents.variables,
               contents.use_twins ? "twins" : "", contents.own_dev ? "own" : "", "end"},
              std::string_view("\0", 1));
}

std::optional<DevContents> decode_contents(std::string_view text) {
  const Strings fields = split(text, '\0');
  if (fields.size() != 8 || fields[7] != "end") return std::nullopt;
  const auto list = [](const std::string& lines) {
    return mapped(split(lines, '\n'), [](const std::string& line) { return Node::parse(line).value(); });
  };
  const auto links = mapped(split(fields[3], '\n'), [](const std::string& line) {
    return Link{line.substr(line.find(' ') + 1), line.substr(0, line.find(' '))};
  });
  return DevContents{fields[0], list(fields[1]),    list(fields[2]),   links,
                     fields[4], !fields[5].empty(), !fields[6].empty()};
}

void run_child(const ProcessId& container, const Fd& orders) {
  const Fd pidfd = check_liveness(container).pidfd;
  if (!pidfd) throw Error("the container ended before it started");
  const std::string host_mounts = read_file("/proc/self/mountinfo", 64 * mebibyte).value_or("");
  const Fd proc = open_path("/proc/self", O_PATH | O_DIRECTORY);
  // Under podman we are root in a user namespace above the container's. A bare rootless runtime has none.
  const int namespaces = CLONE_NEWNS | (geteuid() == 0 ? 0 : CLONE_NEWUSER);
  umask(0);
  restrict_system_calls({"fchdir",  "fstat",     "fstat64",    "getdents64", "lseek",      "_llseek",
                         "mkdirat", "mknodat",   "move_mount", "newfstatat", "open_tree",  "openat",
                         "read",    "setfsgid",  "setfsgid32", "setfsuid",   "setfsuid32", "setns",
                         "statx",   "symlinkat", "umount2",    "unlinkat"});
  const auto contents = decode_contents(read_all(orders.get(), "the pipe", 16 * mebibyte));
  if (!contents) return;
  check(setns(pidfd.get(), namespaces), "enter the container's mount namespace");
  contents->own_dev ? fill(*contents, host_mounts) : cover_hosts_nodes(*contents, proc);
}

}  // namespace

DevFiller::DevFiller(const ProcessId& container) : child_(check(fork(), "fork")) {
  if (child_ == 0) {
    try {
      orders_.writer = Fd();
      run_child(container, orders_.reader);
      _exit(write(errors_.writer.get(), "", 1) == 1 ? 0 : 2);
    } catch (const std::exception& error) {
      _exit(write(errors_.writer.get(), error.what(), std::string_view(error.what()).size()) < 0 ? 2 : 1);
    }
  }
  errors_.writer = Fd();
}

void DevFiller::start(const DevContents& contents) {
  // We keep the reading end too, so a child that has already failed costs no SIGPIPE, and finish() says why.
  const std::string orders = encode_contents(contents);
  if (orders.size() > 65536) check(fcntl(orders_.writer.get(), F_SETPIPE_SZ, orders.size()), "pass on the variables");
  write_all(orders_.writer.get(), orders, "the pipe");
  orders_.writer = Fd();
}

void DevFiller::finish() {
  // The child writes a NUL when it has succeeded, which comes well before the kernel has finished ending it.
  char first = 0;
  const bool has_spoken = TEMP_FAILURE_RETRY(read(errors_.reader.get(), &first, 1)) == 1;
  if (has_spoken && first == 0) return;
  const std::string error = has_spoken ? first + read_all(errors_.reader.get(), "the pipe", mebibyte) : "";
  const int status = wait_for(child_);
  throw Error(error.empty() ? "filling the container's /dev ended with " + describe_status(status) : error);
}

}  // namespace gpuslot
