// The GPUs that Slurm has given to a job.
#include <algorithm>

#include "schedulers/scheduler.hpp"
#include "schedulers/slurm/gres.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot::slurm {
namespace {

constexpr const char* slurm_job = "SLURM_JOB_ID";
constexpr const char* job_gpus = "SLURM_JOB_GPUS";
constexpr const char* step_gpus = "SLURM_STEP_GPUS";

std::optional<Selection> gpus_of_job(const Variables& env, const Inventory& inventory, const HostFiles& host) {
  // A step inherits the job's list, which may be that of another node. The batch script has a number from the top.
  const bool in_step = parse_number<std::uint32_t>(value_of(env, "SLURM_STEP_ID")).value_or(UINT32_MAX) < 0xfffffff0;
  const char* name = in_step || env.contains(step_gpus) ? step_gpus : job_gpus;
  if (!env.contains(name) && !env.contains(slurm_job)) return std::nullopt;
  const std::string indices = value_of(env, name);
  try {
    const std::string node = value_of(env, "SLURMD_NODENAME");
    const std::string folder = config_folder(host, value_of(env, "SLURM_CONF")).value_or("/etc/slurm");
    const GresFile gres = read_gres(host, folder, node.empty() ? short_hostname() : node);
    if (name == step_gpus && value_of(env, "ENVIRONMENT") == "BATCH") {
      const Strings whole_job = split(value_of(env, job_gpus), ',');
      if (!std::ranges::all_of(split(indices, ','), [&](const auto& index) { return contains(whole_job, index); })) {
        throw Error("it may be left from the step that submitted this job, and slurmstepd is not in view to tell");
      }
    }
    const Selection gpus = indices.empty() ? Selection{} : gpus_at(inventory, gres, indices);
    const bool manages_gpus = gres.detects || !gres.gpus.empty();
    return manages_gpus ? std::optional(gpus) : std::nullopt;
  } catch (const Error& error) {
    throw unknown_gpus(env, name, error, "gpuslot export slurm");
  }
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

Scheduler scheduler() {
  return {"Slurm", {slurm_job, job_gpus, step_gpus}, {"SLURM_CONF"}, drop_inherited, gpus_of_job};
}

}  // namespace gpuslot::slurm
