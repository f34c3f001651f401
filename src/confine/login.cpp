#include "confine/login.hpp"

#include "confine/cgroup.hpp"
#include "confine/scope.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// By logind's own rule. It is asked, since its settings have many files and a default that each distribution chooses.
bool logind_kills(const std::string& user) {
  const auto answer =
      output_of({"busctl", "--json=short", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1",
                 "org.freedesktop.login1.Manager", "KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"});
  if (!answer) return true;
  const auto values =
      mapped(split(trim(*answer), '\n'), [](const std::string& line) { return Json::parse(line).at("data"); });
  const auto only = values.at(1).get<Strings>();
  const auto excluded = values.at(2).get<Strings>();
  if (excluded.empty() ? user == "root" : contains(excluded, user)) return false;
  return only.empty() ? values.at(0).get<bool>() : contains(only, user);
}

/// A session is "/user.slice/user-UID.slice/session-N.scope". A desktop's terminals are below "user@UID.service" beside
/// it, and end with the desktop.
bool ends_at_logout(const std::string& cgroup) {
  const Strings parts = split(cgroup, '/');
  if (parts.size() < 4 || parts[1] != "user.slice" || !parts[2].ends_with(".slice") || !exists("/run/systemd/system"))
    return false;
  const auto uid = number_after("user-", parts[2].substr(0, parts[2].find('.')));
  return uid && (parts[3].starts_with("session-") ? logind_kills(user_name(*uid)) : parts[3].starts_with("user@"));
}

}  // namespace

void outlive_login(const std::string& id) {
  const std::string cgroup = cgroup_path_of(getpid(), "");
  // What a job starts is a part of that job.
  if (cgroup.find(paths::job_cgroup) != std::string::npos || !ends_at_logout(cgroup)) return;
  const std::string user = user_name(geteuid());
  if (systemd_bus().empty() || (geteuid() != 0 && !exists("/var/lib/systemd/linger/" + user)))
    throw Error("this host would end the job when you log out", "sudo loginctl enable-linger " + shell_word(user));
  start_scope(fmt::format("gpuslot-detached-{}.scope", id), getpid(), {});
}

}  // namespace gpuslot
