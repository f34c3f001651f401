// `acquire`, `release`, `verdict`, `cancel`, `env` and `export ctest`.
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "inventory/access.hpp"
#include "jobs/cancel.hpp"
#include "jobs/own_gpus.hpp"
#include "jobs/running_process.hpp"
#include "observe/readings.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {

int acquire(const JobOptions& options, pid_t pid, bool json) {
  const Job job = acquire_for(options, pid);
  print(json ? dump_json({{"job", job.held.lease.id},
                          {"description", job.gpus.description},
                          {"hardware",
                           mapped(job.held.gpus,
                                  [&](std::size_t gpu) { return describe_versions(job.held.inventory.gpus[gpu]); })},
                          {"devices", job.gpus.devices},
                          {"variables", environment_json(job.gpus.variables)}},
                         2)
             : shell_script(job.gpus.variables));
  return 0;
}

int release(pid_t pid, std::optional<int> exit_code) {
  if (!release_for(pid, exit_code)) warn(fmt::format("nothing to release: process {} has no lease from acquire", pid));
  return 0;
}

int verdict(pid_t pid, int exit_code, bool json) {
  const Verdict found = verdict_for(pid, exit_code);
  if (json)
    print(dump_json(
        {{"faulty", found.is_faulty()}, {"faults", found.faults}, {"kernel", found.messages}, {"notes", found.notes}},
        2));
  for (const auto& line : json ? Strings{} : found.lines()) print_line(line);
  return found.is_faulty() ? 1 : 0;
}

int cancel_holder(const std::string& target) {
  cancel(target, print_line);
  return 0;
}

int export_ctest(const std::string& output) {
  Json resources = Json::object();
  for (const NumberedGpu& gpu : own_gpus().numbered) resources[gpu.type].push_back({{"id", std::to_string(gpu.index)}});
  print_to(output, dump_json({{"version", {{"major", 1}, {"minor", 0}}}, {"local", Json::array({resources})}}, 2));
  return 0;
}

int env(bool json) {
  const OwnGpus gpus = own_gpus();
  print(json
            ? dump_json({{"description", gpus.description},
                         {"hardware", mapped(gpus.gpus, describe_versions)},
                         {"machine",
                          gpus.machine ? Json{{"cpus", gpus.machine->cpus}, {"memory", gpus.machine->memory}} : Json()},
                         {"nodes", gpus.nodes},
                         {"devices", gpus.devices},
                         {"variables", environment_json(gpus.variables)}},
                        2)
            : shell_script(gpus.variables));
  return 0;
}

}  // namespace gpuslot::cli
