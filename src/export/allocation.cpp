#include "export/allocation.hpp"

#include <algorithm>

#include "export/gres.hpp"
#include "export/htcondor.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr const char* slurm_job = "SLURM_JOB_ID";
constexpr const char* job_gpus = "SLURM_JOB_GPUS";
constexpr const char* step_gpus = "SLURM_STEP_GPUS";
constexpr const char* assigned_gpus = "_CONDOR_AssignedGPUs";

std::string value_of(const Variables& env, const char* name) { return env.contains(name) ? env.at(name) : ""; }

template <typename Lookup>
Selection explained(const Variables& env, const char* name, const char* fix, Lookup lookup) {
  try {
    return lookup();
  } catch (const Error& error) {
    throw Error(std::string("cannot tell which GPUs ") + name + "=" + value_of(env, name).substr(0, 200) +
                " means: " + error.what() + ". See: " + fix);
  }
}

std::optional<Selection> slurm_gpus(const Variables& env, const Inventory& inventory, const HostFiles& host) {
  // A step inherits the job's list, which may be that of another node. The batch script has a number from the top.
  const bool in_step = parse_number<std::uint32_t>(value_of(env, "SLURM_STEP_ID")).value_or(UINT32_MAX) < 0xfffffff0;
  const char* name = in_step || env.contains(step_gpus) ? step_gpus : job_gpus;
  if (!env.contains(name) && !env.contains(slurm_job)) return std::nullopt;
  const std::string indices = value_of(env, name);
  bool manages_gpus = true;
  const Selection gpus = explained(env, name, "gpuslot export slurm", [&] {
    const std::string node = value_of(env, "SLURMD_NODENAME");
    const std::string folder = slurm::config_folder(host, value_of(env, "SLURM_CONF")).value_or("/etc/slurm");
    const slurm::GresFile gres = slurm::read_gres(host, folder, node.empty() ? slurm::short_hostname() : node);
    manages_gpus = gres.detects || !gres.gpus.empty();
    if (name == step_gpus && value_of(env, "ENVIRONMENT") == "BATCH") {
      const Strings whole_job = split(value_of(env, job_gpus), ',');
      if (!std::ranges::all_of(split(indices, ','), [&](const auto& index) { return contains(whole_job, index); })) {
        throw Error("it may be left from the step that submitted this job, and slurmstepd is not in view to tell");
      }
    }
    return indices.empty() ? Selection{} : slurm::gpus_at(inventory, gres, indices);
  });
  return manages_gpus ? std::optional(gpus) : std::nullopt;
}

std::optional<Selection> htcondor_gpus(const Variables& env, const Inventory& inventory, const HostFiles& host) {
  if (!env.contains(assigned_gpus)) return std::nullopt;
  const std::string ids = value_of(env, assigned_gpus);
  if (ids == htcondor::no_gpu) return Selection{};
  if (ids == "10000") {  // HTCondor's own word for none, which it also uses where it has found no GPU at all
    const Strings machine = split(host.read(value_of(env, "_CONDOR_MACHINE_AD")).value_or(""), '\n');
    return contains(machine, "TotalGPUs = 0") ? std::nullopt : std::optional(Selection{});
  }
  return explained(env, assigned_gpus, "gpuslot export htcondor",
                   [&] { return htcondor::gpus_called(inventory, ids); });
}

/// A batch script keeps the variables of the step that submitted it, and a step those of its batch script. Only the
/// title of their parent, "slurmstepd: [12.batch]", says which this is.
void drop_inherited(Variables& env, const std::vector<pid_t>& ancestors) {
  for (const pid_t pid : ancestors) {
    const std::string title = read_proc(pid, "cmdline").value_or("");
    if (!title.starts_with("slurmstepd: [")) continue;
    env.erase("ENVIRONMENT");
    if (title.find(".batch") == std::string::npos) return;
    env.erase("SLURM_STEP_ID");
    env.erase(step_gpus);
    return;
  }
}

}  // namespace

std::optional<Allocation> allocation_in(const Variables& env, const Inventory& inventory, const HostFiles& host) {
  const auto slurm = slurm_gpus(env, inventory, host);
  const auto htcondor = htcondor_gpus(env, inventory, host);
  if (!slurm && !htcondor) return std::nullopt;
  Selection gpus = htcondor ? *htcondor : *slurm;
  // HTCondor can run inside a job of Slurm's.
  if (slurm) std::erase_if(gpus, [&](std::size_t gpu) { return !contains(*slurm, gpu); });
  std::ranges::sort(gpus);
  return Allocation{htcondor ? "HTCondor" : "Slurm",
                    mapped(gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id; })};
}

std::optional<Allocation> find_allocation(const std::vector<pid_t>& pids, const Inventory& inventory) {
  for (const pid_t pid : pids) {
    const std::string block = read_proc(pid, "environ").value_or("");
    if (block.find("SLURM") == std::string::npos && block.find(assigned_gpus) == std::string::npos) continue;
    Variables env;
    for (const auto& entry : split(block, '\0')) {
      const std::size_t equals = entry.find('=');
      if (equals != std::string::npos) env.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
    // Root, in a prolog or under sudo, opens no file that another user's process names.
    struct stat owner {};
    if (is_real_root() && (stat(("/proc/" + std::to_string(pid)).c_str(), &owner) < 0 || owner.st_uid != 0)) {
      for (const char* name : {"SLURM_CONF", "_CONDOR_MACHINE_AD"}) env[name] = variable_of(getpid(), name);
    }
    const std::array names{slurm_job, job_gpus, step_gpus, assigned_gpus};
    if (std::ranges::any_of(names, [&](const char* name) { return env.contains(name); })) {
      drop_inherited(env, pids);
      return allocation_in(env, inventory, LiveFiles());
    }
  }
  return std::nullopt;
}

}  // namespace gpuslot
