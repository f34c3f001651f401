#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <climits>

#include "client/connection.hpp"
#include "client/service_process.hpp"
#include "confine/cgroup.hpp"
#include "confine/limits.hpp"
#include "doctor/examine.hpp"
#include "inventory/access.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/local_socket.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Returns whether the user database lists the current user in `group`. A running login does not read the database
/// again, so this process may still lack the group.
bool is_listed_in(gid_t group) {
  const passwd* user = getpwuid(geteuid());
  if (user == nullptr) return false;
  std::vector<gid_t> groups(NGROUPS_MAX);
  int count = static_cast<int>(groups.size());
  if (getgrouplist(user->pw_name, user->pw_gid, groups.data(), &count) < 0) return false;
  groups.resize(static_cast<std::size_t>(count));
  return contains(groups, group);
}

/// Returns whether this process has the group gpuslot, and adds a finding if the group exists but the process lacks it.
bool examine_group(const std::string& user, Findings& findings) {
  const group* workers = getgrnam(paths::group);
  if (workers == nullptr) return false;  // the host is not set up, which is reported elsewhere
  const gid_t id = workers->gr_gid;
  if (id == getegid() || group_member(id) != 0) return true;
  if (is_listed_in(id)) {
    findings.push_back({user + " is in the group gpuslot, but this login is older than that; log in again, or",
                        "exec sudo -i -u " + user});
  } else {
    findings.push_back(
        {user + " is not in the group gpuslot; add them, then log in again", "sudo usermod -aG gpuslot " + user});
  }
  return false;
}

bool belongs_to_this_user(const std::string& cgroup) { return owner_of(cgroup_directory(cgroup)) == geteuid(); }

std::optional<std::string> delegated_cgroup() {
  if (const std::string managed = user_manager_cgroup(geteuid()); belongs_to_this_user(managed)) return managed;
  std::optional<std::string> outermost;
  for (std::string path = cgroup_path_of(getpid(), ""); path.size() > 1; path = dirname(path)) {
    if (belongs_to_this_user(path)) outermost = path;
  }
  return outermost;
}

void examine_cgroup(const Inventory& inventory, const std::string& user, Findings& findings) {
  const bool fenced = inventory.settings.isolation == Isolation::fenced;
  if (!host_has_cgroup_v2()) {
    findings.push_back(
        {"this host has cgroup v1, where only rootful containers can be fenced or limited, and jobs get variables only",
         "echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX systemd.unified_cgroup_hierarchy=1\"' | sudo tee "
         "/etc/default/grub.d/cgroup2.cfg && sudo update-grub && sudo reboot",
         fenced});
    return;
  }
  const std::string linger = "sudo loginctl enable-linger " + user;
  const auto cgroup = delegated_cgroup();
  if (!cgroup) {
    findings.push_back({user + " has no delegated cgroup, so their containers get none of their own", linger, fenced});
    return;
  }
  if (host_has_systemd() && !exists("/var/lib/systemd/linger/" + user)) {
    findings.push_back(
        {user + " does not linger, so a worker has a delegated cgroup only during a login", linger, false});
  }
  const Strings lacking = without(controllers_needed(inventory),
                                  [&](const std::string& name) { return contains(controllers_of(*cgroup), name); });
  if (!lacking.empty()) {
    findings.push_back(
        {fmt::format("the slots' limits need controllers that are not delegated to {}: {}", user, join(lacking, ", ")),
         controllers_fix(geteuid())});
  }
}

/// Checks that members can reach the service. A request of root's starts the service, but a member's cannot. So a
/// service that such a request has started does not prove that members will find one.
void examine_service(const Inventory& inventory, Findings& findings) {
  if (inventory.slots.empty() || !exists(paths::leases)) return;
  const auto running = running_service();
  const bool is_reachable = static_cast<bool>(connect_to(paths::service_socket, time_for_restart));
  if (!is_reachable) {
    findings.push_back(
        {"the gpuslot service is not listening, so only root can get a GPU", service_fix(), !is_real_root()});
  } else if (running && running->is_on_demand) {
    findings.push_back(
        {"the gpuslot service was started for a request of root's, and leaves after a minute with nothing to do. "
         "Members then get no GPU",
         service_fix(), false});
  } else if (!attempt("ask the service", [] { Connection().call(request::Sync{}, {}, time_for_restart); })) {
    findings.push_back({"the gpuslot service does not answer, so no GPU is handed out",
                        host_has_systemd() ? "sudo systemctl restart gpuslot.service"
                                           : "sudo pkill -KILL -x gpuslot-service; sudo -b gpuslot service"});
  }
}

void examine_host_access(const Inventory& inventory, const std::string& user, Findings& findings) {
  for (const Node& node : container_nodes(inventory, inventory.offered())) {
    struct stat status {};
    if (number_after("card", basename(node.path)) || stat(node.path.c_str(), &status) < 0) continue;
    if (access(node.path.c_str(), R_OK | W_OK) == 0 || errno != EACCES) continue;
    const group* owners = status.st_gid == 0 ? nullptr : getgrgid(status.st_gid);
    findings.push_back({fmt::format("{} cannot open {}, which only a job outside a container needs", user, node.path),
                        fmt::format("sudo usermod -aG {} {}", owners == nullptr ? "render" : owners->gr_name, user),
                        false});
    return;
  }
}

}  // namespace

void examine_account(const Inventory& inventory, Findings& findings) {
  if (is_real_root()) {
    examine_service(inventory, findings);
    return;
  }
  const passwd* entry = getpwuid(geteuid());
  const std::string user = shell_word(entry == nullptr ? std::to_string(geteuid()) : entry->pw_name);
  const bool is_member = examine_group(user, findings);
  // A user who is no member may not connect to the service, but can still be told when there is no service at all.
  if (is_member || !(running_service() || (host_has_systemd() && exists(paths::service_socket))))
    examine_service(inventory, findings);
  examine_cgroup(inventory, user, findings);
  examine_host_access(inventory, user, findings);
}

}  // namespace gpuslot
