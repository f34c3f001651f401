#include <sys/syscall.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "fence/fence.hpp"
#include "hooks/isolation.hpp"
#include "hooks/rewrite.hpp"
#include "hooks/stages.hpp"
#include "inventory/grant.hpp"
#include "inventory/store.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// podman discards what a precreate hook prints, so take its own standard error, where the kernel lets us.
void use_stderr_of(pid_t engine) {
  const Fd theirs(syscall(SYS_pidfd_getfd, open_pidfd(engine).get(), STDERR_FILENO, 0));
  if (theirs) dup2(theirs.get(), STDERR_FILENO);
  std::signal(SIGPIPE, SIG_IGN);
}

std::string cgroups_path(const Json& config) { return text_member(member(config, "linux"), "cgroupsPath"); }

/// podman does not pass the id, but ends the cgroup's name with it.
std::string container_id(const Json& config) {
  const std::string path = cgroups_path(config);
  const std::string tail = path.substr(path.find_last_not_of("0123456789abcdef") + 1);
  return tail.size() == 64 ? tail : "";
}

/// Limits in the configuration are known to systemd, and so survive its reloads. But a runtime fails obscurely on a
/// controller that is not delegated; those are left for prestart to explain.
Limits delegated_part(Limits limits, const Json& config) {
  if (is_real_root()) return limits;
  const std::string path = cgroups_path(config);
  const std::string parent = path.starts_with('/') ? parent_of(path) : user_manager_cgroup(host_uid());
  const Strings controllers = path.empty() ? Strings{} : controllers_of(parent);
  if (!contains(controllers, "cpuset")) limits.cpus.clear();
  if (!contains(controllers, "memory")) limits.memory = 0;
  return limits;
}

void settle(Json& json, const ContainerConfig& config, const Claim& claim) {
  // prestart refuses this too, but by then some runtimes have followed the link to make their nodes.
  struct stat dev {};
  if (config.root.starts_with('/') && lstat((config.root + "/dev").c_str(), &dev) == 0 && !S_ISDIR(dev.st_mode)) {
    throw Error("the image's /dev is not a plain folder");
  }
  const Table table(Table::Access::change);
  const Inventory inventory = load_inventory();
  // Nodes passed by hand are about to be taken out, so they do not count here.
  if (!is_real_root() && will_need_fence(inventory, config.requests, {}, false)) connect_to_fence_service();
  const Wish wish{.claim = claim,
                  .wait = inventory.settings.wait,
                  .origin = getppid(),
                  .job = config.job,
                  .before_waiting = tell_terminal_of_wait};
  Sleeper sleeper;
  const Lease lease = acquire(table, sleeper, inventory, wish);
  try {
    rewrite_for_lease(json, lease, config.hook_path);
    rewrite_limits(json, delegated_part(limits(lease.inventory, lease.gpus), json));
    write_all(STDOUT_FILENO, dump_json(json), "standard output");
  } catch (const std::exception&) {
    table.remove(lease.claim);
    throw;
  }
}

}  // namespace

void precreate() {
  // This runs for every container. One that asks for no GPU gets its own bytes back before any file is opened.
  const std::string input = read_hook_input();
  const auto pass = [&] { write_all(STDOUT_FILENO, input, "standard output"); };
  if (input.find(hook_program) == std::string::npos) return pass();
  Json json = parse_json(input, "the hook's input");
  const ContainerConfig config = ContainerConfig::parse(json);
  if (config.requests.empty()) return pass();

  use_stderr_of(getppid());
  Claim claim = new_claim(Kind::starting, config.requests, {identify(getppid())});
  claim.container = container_id(json);
  try {
    settle(json, config, claim);
  } catch (const std::exception& error) {
    record_refusal(claim, error);
    throw;
  }
}

}  // namespace gpuslot
