#include "confine/cgroup.hpp"
#include "hooks/libraries.hpp"
#include "hooks/overrides.hpp"
#include "hooks/passed_nodes.hpp"
#include "hooks/podman.hpp"
#include "hooks/rewrite.hpp"
#include "hooks/stages.hpp"
#include "inventory/access.hpp"
#include "leases/table.hpp"
#include "sys/file.hpp"
#include "sys/installed.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

std::string cgroups_path(const Json& config) { return text_member(member(config, "linux"), "cgroupsPath"); }

/// Returns the container's id, or "". podman does not pass the id to this hook, but ends the cgroup's name with it.
std::string container_id(const Json& config) {
  const std::string path = cgroups_path(config);
  const std::string tail = path.substr(path.find_last_not_of("0123456789abcdef") + 1);
  return tail.size() == 64 ? tail : "";
}

/// Returns the limits whose cgroup controllers are delegated to the user. systemd knows of limits that are in the
/// configuration, so they survive its reloads. But a runtime fails obscurely on a controller that is not delegated, so
/// such a limit is left for prestart to explain.
Limits delegated_part(Limits limits, const Json& config) {
  if (is_real_root()) return limits;
  const std::string path = cgroups_path(config);
  const std::string parent = path.starts_with('/') ? dirname(path) : user_manager_cgroup(host_uid());
  const Strings controllers = path.empty() ? Strings{} : controllers_of(parent);
  if (!contains(controllers, "cpuset")) limits.cpus.clear();
  if (!contains(controllers, "memory")) limits.memory = 0;
  return limits;
}

/// Returns whether root's engine is making the container, and the container names a running job. Any GPU nodes that the
/// container was passed are then for that job's work.
bool is_roots_for_a_job(const std::string& input) {
  if (input.find(job_annotation) == std::string::npos || !is_real_root()) return false;
  return attempt("find the job that a container names",
                 [&] {
                   const std::string named =
                       text_member(member(parse_hook_json(input, hook_input), "annotations"), job_annotation);
                   return std::ranges::any_of(live_leases(),
                                              [&](const Lease& job) { return job.is_job() && job.is_named_by(named); });
                 })
      .value_or(false);
}

void lease_and_rewrite(Json& json, const ContainerConfig& config, Connection& service, const request::Ask& ask) {
  // prestart also refuses a /dev that is a link, but by then some runtimes have followed the link to make their nodes.
  struct stat dev {};
  if (config.root.starts_with('/') && lstat((config.root + "/dev").c_str(), &dev) == 0 && !S_ISDIR(dev.st_mode)) {
    throw Error("the image's /dev is not a plain folder", "build the image with /dev as a folder");
  }
  const StoredInventory stored = load_stored_inventory();
  foresee_libraries(stored.inventory, config.requests);
  const ContainerRequest request{
      .ask = ask, .process = getppid(), .podman = getppid(), .testbed = find_testbed(getppid())};
  const Acquired held = acquire_for_container(service, stored, config, request);
  const Strings from_spec = variables_from_spec(stored.inventory, config.requests);
  require_libraries(held.inventory, held.gpus);
  require_visible_gpus(held, config, from_spec, request.testbed);
  for (const auto& warning : override_warnings(held, config, from_spec)) warn("warning: " + warning);
  rewrite_for_lease(json, config, held, from_spec);
  drop_lost_libraries(json, stored.inventory);
  rewrite_limits(json, delegated_part(limits(held.inventory, held.gpus), json));
  write_all(STDOUT_FILENO, dump_json(json), "standard output");
}

}  // namespace

void precreate(const HookCall& call) {
  // precreate runs for every container. If the container asks for no GPU, the hook copies its input out without opening
  // any file.
  const std::string input = read_hook_input();
  const auto leave_alone = [&] { write_all(STDOUT_FILENO, input, "standard output"); };
  const bool asks = asks_for_gpus(input);
  const bool leases_nodes = !asks && (call.deny_unleased || is_roots_for_a_job(input));
  const PassedNodes passed = leases_nodes && may_pass_gpu_nodes(input) ? PassedNodes::parse(input) : PassedNodes{};
  if (!asks && !passed.may_have_a_gpu()) {
    leave_alone();
    return;
  }

  use_stderr_of(getppid());
  Connection service;
  request::Ask ask = new_request(HolderKind::starting, {}, {});
  ask.wants_news = isatty(STDERR_FILENO) != 0;
  try {
    const HookCall for_nodes = asks ? HookCall{} : call_for_nodes(load_inventory(), passed);
    if (!asks && for_nodes.requests.empty()) {
      leave_alone();
      return;
    }
    Json json = parse_hook_json(input, hook_input);
    if (!asks) add_request(json, for_nodes, installed_helper(hook_program), call.profile);
    ask.container = container_id(json);
    const ContainerConfig config = ContainerConfig::parse(json);
    ask.requests = config.requests;
    lease_and_rewrite(json, config, service, ask);
  } catch (const std::exception& error) {
    give_up(service, ask, error);
    throw;
  }
}

}  // namespace gpuslot
