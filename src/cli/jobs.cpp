// `acquire` and `env`.
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "inventory/access.hpp"

namespace gpuslot::cli {
namespace {

Json variables_json(const Environment& environment) {
  Json json;
  for (const auto& [name, value] : environment) json[name] = value ? Json(*value) : Json();
  return json;
}

}  // namespace

int acquire(const JobOptions& options, pid_t pid, bool json) {
  const Job job = acquire_for(options, pid);
  print(json ? dump_json({{"job", job.held.lease.id},
                          {"description", job.gpus.description},
                          {"devices", job.gpus.devices},
                          {"variables", variables_json(job.gpus.variables)}},
                         2)
             : shell_script(job.gpus.variables));
  return 0;
}

int env(bool json) {
  const JobGpus gpus = own_gpus();
  print(json ? dump_json({{"description", gpus.description},
                          {"nodes", gpus.nodes},
                          {"devices", gpus.devices},
                          {"variables", variables_json(gpus.variables)}},
                         2)
             : shell_script(gpus.variables));
  return 0;
}

}  // namespace gpuslot::cli
