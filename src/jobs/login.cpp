#include "jobs/login.hpp"

#include "confine/cgroup.hpp"
#include "jobs/job_cgroup.hpp"
#include "jobs/scope.hpp"
#include "jobs/system_bus.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr const char* system_bus_address = "unix:path=/run/dbus/system_bus_socket";

BusMessage logind_property(const Bus& bus, const char* name, const char* type) {
  sd_bus_message* value = nullptr;
  check_bus(GPUSLOT_SD(sd_bus_get_property)(bus.get(), "org.freedesktop.login1", "/org/freedesktop/login1",
                                            "org.freedesktop.login1.Manager", name, nullptr, &value, type),
            fmt::format("ask logind for {}", name));
  return {value, GPUSLOT_SD(sd_bus_message_unref)};
}

Strings logind_list(const Bus& bus, const char* name) {
  const BusMessage value = logind_property(bus, name, "as");
  check_bus(GPUSLOT_SD(sd_bus_message_enter_container)(value.get(), 'a', "s"), "read logind's answer");
  Strings users;
  for (const char* user = nullptr; GPUSLOT_SD(sd_bus_message_read_basic)(value.get(), 's', &user) > 0;)
    users.emplace_back(user);
  return users;
}

/// Returns whether logind kills this user's processes at logout, by logind's own rule. The settings are asked of
/// logind, since they have many files and a default that each distribution chooses.
bool logind_kills(const std::string& user) {
  const Bus bus = open_bus(system_bus_address);
  const Strings excluded = logind_list(bus, "KillExcludeUsers");
  if (excluded.empty() ? user == "root" : contains(excluded, user)) return false;
  if (const Strings only = logind_list(bus, "KillOnlyUsers"); !only.empty()) return contains(only, user);
  int kills = 1;
  check_bus(GPUSLOT_SD(sd_bus_message_read_basic)(logind_property(bus, "KillUserProcesses", "b").get(), 'b', &kills),
            "read logind's answer");
  return kills != 0;
}

/// Returns whether the processes of this cgroup are ended at logout. A session is
/// "/user.slice/user-UID.slice/session-N.scope". A desktop's terminals are below "user@UID.service" beside the session,
/// and end with the desktop.
bool ends_at_logout(const std::string& cgroup) {
  const Strings parts = split(cgroup, '/');
  if (parts.size() < 4 || parts[1] != "user.slice" || !parts[2].ends_with(".slice") || !exists("/run/systemd/system"))
    return false;
  const auto uid = number_after("user-", parts[2].substr(0, parts[2].find('.')));
  if (!uid || !parts[3].starts_with("session-")) return uid && parts[3].starts_with("user@");
  return attempt("ask logind what it ends at logout", [&] { return logind_kills(user_name(*uid)); }).value_or(true);
}

}  // namespace

bool is_host_shutting_down() {
  const auto ask = [] {
    const Bus bus = open_bus(system_bus_address);
    char* state = nullptr;
    check_bus(
        GPUSLOT_SD(sd_bus_get_property_string)(bus.get(), "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                                               "org.freedesktop.systemd1.Manager", "SystemState", nullptr, &state),
        "ask systemd for its state");
    const std::unique_ptr<char, decltype(&std::free)> owner(state, std::free);
    return std::string_view(state) == "stopping";
  };
  return exists("/run/systemd/system") && attempt("ask whether the host is shutting down", ask).value_or(false);
}

void outlive_login(const std::string& id) {
  const std::string cgroup = cgroup_path_of(getpid(), "");
  // A process that is still within a job here has stayed because its user may not leave that job.
  if (is_within_a_job(cgroup) || !ends_at_logout(cgroup)) return;
  const std::string user = user_name(geteuid());
  if (systemd_bus().empty() || (geteuid() != 0 && !exists("/var/lib/systemd/linger/" + user)))
    throw Error("this host would end the job when you log out", "sudo loginctl enable-linger " + shell_word(user));
  start_scope(fmt::format("gpuslot-detached-{}.scope", id), getpid(), {});
}

}  // namespace gpuslot
