#include "fence/cgroup.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {

bool host_has_cgroup_v2() {
  struct statfs filesystem {};
  return statfs(paths::cgroups, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

std::string cgroup_path_of(pid_t pid, std::string_view controller) {
  const bool unified = host_has_cgroup_v2();
  for (const auto& line : split(read_proc(pid, "cgroup").value_or(""), '\n')) {
    const Strings fields = split(line, ':');
    if (fields.size() >= 3 && (unified ? fields[0] == "0" : contains(split(fields[1], ','), controller))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  throw Error("process " + std::to_string(pid) + " is in no " + std::string(controller) + " cgroup");
}

Cgroup own_cgroup_of(pid_t container, std::string_view controller) {
  const bool unified = host_has_cgroup_v2();
  if (!unified && !is_real_root()) {
    throw Error("a rootless container has no cgroup of its own on a cgroup v1 host. Fix: boot with " +
                std::string("systemd.unified_cgroup_hierarchy=1"));
  }
  Cgroup cgroup{cgroup_path_of(container, controller)};
  const std::string mount = unified ? paths::cgroups : paths::cgroups + ("/" + std::string(controller));
  cgroup.folder = open_path(mount + cgroup.path, O_RDONLY | O_DIRECTORY);
  if (only_process_in(cgroup.folder) != container) {
    throw Error("the container has no cgroup of its own: it shares " + quote(cgroup.path) +
                ". Fix: do not pass --cgroups=disabled" +
                (is_real_root() ? "" : "; " + delegation_fix(user_name(host_uid()))));
  }
  return cgroup;
}

pid_t only_process_in(const Fd& cgroup) {
  const bool has_children = stat_of(cgroup).st_nlink > 2;
  return has_children ? 0 : parse_number<pid_t>(read_attribute("cgroup.procs", cgroup.get()).value_or("")).value_or(0);
}

std::string user_manager_cgroup(uid_t uid) {
  return "/user.slice/user-" + std::to_string(uid) + ".slice/user@" + std::to_string(uid) + ".service";
}

Strings controllers_of(const std::string& path) {
  return split(read_attribute(paths::cgroups + path + "/cgroup.controllers").value_or(""), ' ');
}

std::string delegation_fix(const std::string& user) {
  return "give the worker a delegated cgroup with: sudo loginctl enable-linger " + user;
}

}  // namespace gpuslot
