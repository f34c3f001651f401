// The GPUs that HTCondor has given to a job.
#include "schedulers/htcondor/htcondor.hpp"
#include "schedulers/scheduler.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot::htcondor {
namespace {

constexpr const char* assigned_gpus = "_CONDOR_AssignedGPUs";
constexpr const char* machine_ad = "_CONDOR_MACHINE_AD";

std::optional<Selection> gpus_of_job(const Variables& env, const Inventory& inventory, const HostFiles& host) {
  if (!env.contains(assigned_gpus)) return std::nullopt;
  const std::string ids = value_of(env, assigned_gpus);
  if (ids == no_gpu) return Selection{};
  if (ids == "10000") {  // HTCondor's own word for none, which it also uses where it has found no GPU at all
    const Strings machine = split(host.read(value_of(env, machine_ad)).value_or(""), '\n');
    return contains(machine, "TotalGPUs = 0") ? std::nullopt : std::optional(Selection{});
  }
  try {
    return gpus_called(inventory, ids);
  } catch (const Error& error) {
    throw unknown_gpus(env, assigned_gpus, error, "gpuslot export htcondor");
  }
}

bool is_supervisor(pid_t pid) { return read_proc(pid, "comm") == "condor_starter"; }

/// Returns the cgroups that may hold HTCondor's jobs. With the default BASE_CGROUP, HTCondor's version decides which.
Strings cgroups() {
  if (!exists("/etc/condor")) return {};
  return {"system.slice/condor.service", "system.slice/htcondor", "htcondor"};
}

}  // namespace

Scheduler scheduler() {
  return {scheduler_name, {assigned_gpus}, {machine_ad}, nullptr, gpus_of_job, nullptr, is_supervisor, cgroups};
}

}  // namespace gpuslot::htcondor
