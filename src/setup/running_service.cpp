#include "setup/running_service.hpp"

#include <poll.h>

#include "client/connection.hpp"
#include "client/service_process.hpp"
#include "confine/membership.hpp"
#include "leases/table.hpp"
#include "sys/clock.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Returns the running service's process, if there is one. The file that names the process may have gone with the
/// service's other files, so /proc is searched too. A service in a container has a /run of its own, and is ignored.
std::optional<Process> find_service() {
  if (const auto service = running_service()) return process_of_user(service->process, 0);
  const auto identity = [](const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? std::pair(status.st_dev, status.st_ino) : std::pair<dev_t, ino_t>();
  };
  for (const auto& name : list_directory("/proc")) {
    const pid_t pid = parse_number<pid_t>(name).value_or(0);
    if (pid == 0 || read_proc(pid, "comm") != service_program) continue;
    Process process{pid, open_pidfd(pid)};
    const bool is_ours = identity(fmt::format("/proc/{}/root{}", pid, paths::run)) == identity(paths::run);
    if (is_ours && user_of_process(pid) == 0U && process.pidfd && !is_ending(pid)) return process;
  }
  return std::nullopt;
}

}  // namespace

void have_service_take_over() { Connection().call(request::Sync{}); }

void restore_services_files() {
  const auto service = find_service();
  if (!service) return;
  Strings damaged;
  const Leases before = live_leases(&damaged);
  const FileVersion announced = version_of(paths::service_process);
  const Duration start = uptime();
  service->signal(SIGHUP);
  // The service replaces the file that names its process last, so a new version of that file means that it has
  // finished.
  while (version_of(paths::service_process) == announced && !service->has_ended()) {
    if (uptime() > start + time_for_restart) {
      warn("warning: the gpuslot service does not answer. Fix: restart it");
      return;
    }
    poll(nullptr, 0, 1);
  }
  for (const Lease& lease : live_leases(&damaged)) {
    if (lease.since < start - Duration(10) && std::ranges::count(before, lease.id, &Lease::id) == 0)
      warn(fmt::format("restored the lease of {} on {}", lease.describe(), join(lease.held.slots, ", ")));
  }
}

}  // namespace gpuslot
