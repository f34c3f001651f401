#include "confine/fence.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// At `podman update`, rootful crun detaches every device filter of the container's cgroup, ours too. Under systemd
/// that cgroup is all that a scope holds, and crun leaves the scope's filters alone.
void fence_enclosing_scope(const Cgroup& cgroup, const Allowed& allowed) {
  if (!cgroup.path.ends_with(".scope/container")) return;
  const Fd scope = open_path(paths::cgroups + dirname(cgroup.path), O_RDONLY | O_DIRECTORY);
  const bool holds_no_more = stat_of(scope).st_nlink == 3 && read_attribute("cgroup.procs", scope.get()) == "";
  if (holds_no_more) fence_cgroup_v2(scope, allowed);
}

}  // namespace

Allowed allowing(const std::vector<Node>& nodes, const Inventory& inventory) {
  Allowed allowed{mapped(nodes, [](const Node& node) { return node.number; })};
  for (const Gpu& gpu : inventory.gpus) {
    for (const Node& node : gpu.nodes()) {
      if (!contains(gpu_majors(), node.number.major)) add_once(allowed.more_majors, node.number.major);
    }
  }
  return allowed;
}

Fd connect_to_fence_service() {
  Fd service =
      connect_to(paths::fence_socket, SOCK_SEQPACKET, std::chrono::seconds(20));  // systemd may have to start it
  if (!service) {
    throw Error(fmt::format("the fence service cannot be reached ({})", std::strerror(errno)),
                "sudo systemctl start gpuslot-fence.socket, or without systemd: sudo gpuslot fence-service");
  }
  return service;
}

void fence(const Cgroup& cgroup, const Allowed& allowed) {
  if (is_real_root()) {
    if (!host_has_cgroup_v2()) return fence_cgroup_v1(cgroup.directory, allowed);
    fence_cgroup_v2(cgroup.directory, allowed);
    return fence_enclosing_scope(cgroup, allowed);
  }
  ask_fence_service({FenceRequest::Action::fence, cgroup.path, stat_of(cgroup.directory).st_ino, allowed});
}

bool close_fence(const std::string& cgroup, const Inventory& inventory) {
  if (remove_cgroup(cgroup_directory(cgroup))) return true;
  try {
    const Fd directory = open_path(cgroup_directory(cgroup), O_RDONLY | O_DIRECTORY);
    const Allowed nothing = allowing({}, inventory);
    is_real_root() ? fence_cgroup_v2(directory, nothing)
                   : ask_fence_service({FenceRequest::Action::close, cgroup, stat_of(directory).st_ino, nothing});
    return true;
  } catch (const Error& error) {
    return error.code() == Exit::never || !is_populated(cgroup);
  }
}

void ask_fence_service(const FenceRequest& request) {
  const Fd service = connect_to_fence_service();
  check(send_text(service, request.str()), "write to the fence service");
  std::array<char, 4096> buffer;
  const ssize_t length = TEMP_FAILURE_RETRY(recv(service.get(), buffer.data(), buffer.size(), 0));
  if (length <= 0) throw Error("the fence service did not answer. See: journalctl -u gpuslot-fence");
  const std::string reply(buffer.data(), static_cast<std::size_t>(length));
  if (reply == fence_done) return;
  const std::size_t space = reply.find(' ');
  throw Error("the fence service refused: " + reply.substr(space + 1),
              static_cast<Exit>(parse_number<int>(reply.substr(0, space)).value_or(1)));
}

}  // namespace gpuslot
