// The GPUs that Slurm has given to a job.
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "inventory/host_variables.hpp"
#include "schedulers/scheduler.hpp"
#include "schedulers/slurm/gres.hpp"
#include "schedulers/slurm/node.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot::slurm {
namespace {

constexpr const char* slurm_job = "SLURM_JOB_ID";
constexpr const char* job_gpus = "SLURM_JOB_GPUS";
constexpr const char* step_gpus = "SLURM_STEP_GPUS";

std::string directory_of(const Variables& env, const HostFiles& host) {
  return config_directory(host, value_of(env, "SLURM_CONF")).value_or("/etc/slurm");
}

GresFile gres_of(const Variables& env, const HostFiles& host) {
  return read_gres(host, directory_of(env, host), this_node(host, env));
}

/// Returns whether this process's device cgroup denies any of the GPU's nodes. Each node's twin is tried too, since the
/// node's own mode may refuse the access before the cgroup is asked.
bool is_denied(const Gpu& gpu) {
  const auto refuses = [](const std::string& path) {
    return access(path.c_str(), R_OK) < 0 && errno == EPERM && !is_guarded();
  };
  return std::ranges::any_of(
      gpu.nodes(), [&](const Node& node) { return refuses(node.path) || refuses(paths::twin_of(node.path)); });
}

/// Returns the GPUs of the calling task, going by its device cgroup where possible. Slurm gives each task a cgroup that
/// allows its own GPUs alone, while its variables may be those of the first task.
Selection gpus_of_task(const Variables& env, const Inventory& inventory, const GresFile& gres,
                       const std::string& indices) {
  Selection managed =
      without(managed_gpus(inventory, gres), [&](std::size_t gpu) { return inventory.gpus[gpu].missing; });
  Selection allowed = without(managed, [&](std::size_t gpu) { return is_denied(inventory.gpus[gpu]); });
  const std::size_t listed = split(indices, ',').size();
  // A cgroup that allows more than the job has is not Slurm's.
  const std::size_t most = std::max(listed, parse_number<std::size_t>(value_of(env, "SLURM_GPUS_ON_NODE")).value_or(0));
  if (allowed.size() < managed.size() && allowed.size() <= most) return allowed;
  if (gres.detects && listed == managed.size()) return managed;

  Selection gpus = gpus_at(inventory, gres, indices);
  const auto binds = [&](const char* name) {
    const std::string value = value_of(env, name);
    return !value.empty() && !value.ends_with("none") &&
           (!std::string_view(name).starts_with("SLURM_TRES") || value.find("gpu") != std::string::npos);
  };
  const bool is_bound = std::ranges::any_of(
      std::array{"SLURM_GPU_BIND", "SLURM_GPUS_PER_TASK", "SLURM_TRES_BIND", "SLURM_TRES_PER_TASK"}, binds);
  if (is_bound && gpus.size() < managed.size() && !contains(std::array{"", "0"}, value_of(env, "SLURM_LOCALID"))) {
    throw Error(
        "it may be another task's, and no device cgroup shows this one's. That takes ConstrainDevices=yes, and a "
        "container needs: gpuslot run");
  }
  return gpus;
}

/// Returns the cgroup of the step that this process is in, such as ".../job_12/step_0", or "" outside a step.
std::string cgroup_of_step() {
  for (const auto& line : split(read_proc(getpid(), "cgroup").value_or(""), '\n')) {
    const std::size_t step = line.find("/step_");
    if (step != std::string::npos) return line.substr(0, line.find('/', step + 1)).substr(line.find('/'));
  }
  return "";
}

/// Returns whether the variables are those of a login that a job has adopted. pam_slurm_adopt puts a login in the job's
/// extern step, and sets the job's id and nothing else.
bool is_adopted_login(const Variables& env) {
  return std::ranges::none_of(std::array{job_gpus, step_gpus, "SLURM_STEP_ID", "SLURM_JOB_NODELIST"},
                              [&](const char* name) { return env.contains(name); });
}

/// Returns the GPUs of the job that has adopted this login. Only the login's device cgroup tells which they are.
Selection gpus_of_login(const Variables& env, const Inventory& inventory, const HostFiles& host, const GresFile& gres) {
  if (!cgroup_of_step().ends_with("/step_extern"))
    throw Error(
        "no list of GPUs comes with it, and this process is not in that job's cgroup. A container needs: gpuslot run");
  const Selection managed = managed_gpus(inventory, gres);
  Selection allowed = without(managed, [&](std::size_t gpu) { return is_denied(inventory.gpus[gpu]); });
  if (allowed.size() == managed.size() && !constrains_devices(host, directory_of(env, host)))
    throw Error("no list of GPUs comes with it, and no device cgroup shows them. That takes ConstrainDevices=yes");
  return allowed;
}

std::optional<Selection> gpus_of_job(const Variables& env, const Inventory& inventory, const HostFiles& host) {
  // A step inherits the job's list of GPUs, which may be that of another node, so a step goes by its own list. The
  // batch script's step id is a number from the top of the 32-bit range.
  const bool in_step = parse_number<std::uint32_t>(value_of(env, "SLURM_STEP_ID")).value_or(UINT32_MAX) < 0xfffffff0;
  const char* name = in_step || env.contains(step_gpus) ? step_gpus : job_gpus;
  if (!env.contains(name) && !env.contains(slurm_job)) return std::nullopt;
  const std::string indices = value_of(env, name);
  try {
    const GresFile gres = gres_of(env, host);
    if (name == step_gpus && value_of(env, "ENVIRONMENT") == "BATCH") {
      const Strings whole_job = split(value_of(env, job_gpus), ',');
      if (!std::ranges::all_of(split(indices, ','), [&](const auto& index) { return contains(whole_job, index); })) {
        throw Error("it may be left from the step that submitted this job, and slurmstepd is not in view to tell");
      }
    }
    const bool manages_gpus = gres.detects || !gres.gpus.empty();
    if (manages_gpus && is_adopted_login(env)) return gpus_of_login(env, inventory, host, gres);
    const Selection gpus = indices.empty() ? Selection{} : gpus_of_task(env, inventory, gres, indices);
    return manages_gpus ? std::optional(gpus) : std::nullopt;
  } catch (const Error& error) {
    throw unknown_gpus(env, env.contains(name) ? name : slurm_job, error, "gpuslot export slurm");
  }
}

/// Returns the job's id if the job has asked for shards or MPS, or else "". Other jobs do not share, even though Slurm
/// 22.05 can give a whole GPU to a job while shards are on it.
std::string sharing_job(const Variables& env) {
  const bool shares = env.contains("SLURM_SHARDS_ON_NODE") || env.contains("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  return shares ? value_of(env, slurm_job).substr(0, 64) : "";
}

bool is_supervisor(pid_t pid) { return read_proc(pid, "cmdline").value_or("").starts_with("slurmstepd: ["); }

/// Takes out the variables that the process has only inherited. A batch script keeps the variables of the step that
/// submitted it, and a step keeps those of its batch script. Only the title of the slurmstepd above, such as
/// "slurmstepd: [12.batch]", tells a batch script from a step.
void drop_inherited(Variables& env, const std::vector<pid_t>& ancestors) {
  for (const pid_t pid : ancestors) {
    if (!is_supervisor(pid)) continue;
    env.erase("ENVIRONMENT");
    if (read_proc(pid, "cmdline").value_or("").find(".batch") == std::string::npos) return;
    env.erase("SLURM_STEP_ID");
    env.erase(step_gpus);
    return;
  }
}

/// Returns the slurmstepd of the step that this process is in, or 0. On cgroup v2, each step has its slurmstepd in a
/// cgroup beside those of its tasks.
pid_t supervisor_by_cgroup() {
  const std::string step = cgroup_of_step();
  const auto members = step.empty() ? std::nullopt : read_attribute(paths::cgroups + step + "/slurm/cgroup.procs");
  for (const auto& member : split(members.value_or(""), '\n')) {
    if (const pid_t pid = parse_number<pid_t>(member).value_or(0); is_supervisor(pid)) return pid;
  }
  return 0;
}

/// Returns the cgroup of the slice that cgroup.conf names. For systemd, "a-b.slice" is below "a.slice".
std::string slice_of_jobs() {
  const LiveFiles host;
  std::string slice = "system.slice";
  attempt("read Slurm's CgroupSlice", [&] {
    for (const Line& line : read_lines(host, directory_of({}, host) + "/cgroup.conf")) {
      if (line["cgroupslice"].ends_with(".slice")) slice = line["cgroupslice"];
    }
  });
  if (contains(slice, '/')) return slice;
  std::string path;
  for (std::size_t dash = slice.find('-'); dash != std::string::npos; dash = slice.find('-', dash + 1))
    path += slice.substr(0, dash) + ".slice/";
  return path + slice;
}

/// Returns the cgroups of slurmd and of Slurm's jobs. Debian builds Slurm for several nodes on one host, and the
/// scope's name then starts with the node's name, which is usually the host's.
Strings cgroups() {
  if (!exists("/etc/slurm") && !exists("/usr/sbin/slurmd") && !exists("/usr/local/sbin/slurmd")) return {};
  const std::string host = read_attribute("/proc/sys/kernel/hostname").value_or("");
  const std::string slice = slice_of_jobs();
  Strings scopes{"slurmstepd.scope", host.substr(0, host.find('.')) + "_slurmstepd.scope"};
  for (const auto& name : list_directory(fmt::format("{}/{}", paths::cgroups, slice))) {
    if (name.ends_with("_slurmstepd.scope")) add_once(scopes, name);
  }
  Strings all = mapped(scopes, [&](const std::string& name) { return fmt::format("{}/{}", slice, name); });
  all.emplace_back("system.slice/slurmd.service");
  return all;
}

}  // namespace

Scheduler scheduler() {
  return {scheduler_name,      {slurm_job, job_gpus, step_gpus},
          {"SLURM_CONF"},      drop_inherited,
          gpus_of_job,         sharing_job,
          is_supervisor,       cgroups,
          supervisor_by_cgroup};
}

}  // namespace gpuslot::slurm
