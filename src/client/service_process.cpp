#include "client/service_process.hpp"

#include <sys/stat.h>
#include <sys/wait.h>

#include "confine/cgroup.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/installed.hpp"
#include "sys/json_fields.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr int service_process_format = 1;
bool is_start_forbidden = false;

/// Makes and opens a cgroup for the service, which must neither end with its starter's cgroup nor stay behind its
/// starter's fence. Returns an empty Fd where jobs cannot have cgroups.
Fd cgroup_for_service() {
  if (!jobs_can_have_cgroups()) return {};
  const std::string directory = cgroup_directory("/gpuslot-service");
  make_directories(directory);
  return open_path(directory, O_RDONLY | O_DIRECTORY);
}

int become_service(const Channel& starter) {
  const std::string program = installed_helper(service_program);
  const bool is_long = version_of(paths::service_output).size > static_cast<off_t>(mebibyte);
  const Fd output(
      open(paths::service_output, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (is_long ? O_TRUNC : 0), 0600));
  setsid();
  // The second fork keeps the service from being a child of its starter.
  if (check(fork(), "fork") != 0) return 0;
  starter.keep_only_this(output.get());
  execute({program, on_demand_flag});
}

}  // namespace

std::string service_process_text(const ServiceProcess& service) {
  return dump_json(
      {{"format", service_process_format}, {"process", service.process}, {"on_demand", service.is_on_demand}});
}

std::optional<ServiceProcess> running_service() {
  const Json json = load_if_stored(paths::service_process, service_process_format);
  const auto process = ProcessId::parse(text_member(json, "process"));
  if (!process || !is_alive(*process)) return std::nullopt;
  return ServiceProcess{*process, member(json, "on_demand") == true};
}

bool host_has_systemd() { return exists("/run/systemd/system"); }

bool may_start_service() { return !is_start_forbidden && geteuid() == 0 && owner_of(paths::run) == 0; }

void never_start_service() { is_start_forbidden = true; }

void start_service() {
  debug("nothing listens, so the service is started");
  // A hook has no PATH.
  const Strings by_systemd{"/bin/systemctl", "--quiet",       "--no-ask-password", "--job-mode=ignore-dependencies",
                           "start",          "gpuslot.socket"};
  if (host_has_systemd() && output_of(by_systemd) && exists(paths::service_socket)) return;
  const Fd cgroup = attempt("make a cgroup for the service", cgroup_for_service).value_or(Fd());
  auto starter = attempt("start the service in its cgroup", [&] { return fork_child(become_service, cgroup); });
  if (!starter) starter = fork_child(become_service);
  std::ignore = starter->channel.receive();  // this throws any error from the child
  waitpid(starter->pid, nullptr, 0);
}

const char* service_fix() {
  return host_has_systemd() ? "sudo systemctl start gpuslot.socket" : "sudo -b gpuslot service";
}

}  // namespace gpuslot
