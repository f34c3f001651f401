// `run`, `wait`, `acquire`, `release`, `verdict`, `env` and `export ctest`.

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/trespassers.hpp"
#include "inventory/access.hpp"
#include "jobs/advice.hpp"
#include "jobs/commands.hpp"
#include "jobs/own_gpus.hpp"
#include "observe/readings.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {

int run(JobOptions options, const Strings& command, bool detach, const std::string& output, const Strings& after) {
  options.after = find_predecessors(after, detach);
  options.words = static_cast<unsigned>(command.size());
  if (!command.empty() && basename(command[0]) == "tmux") {
    Strings own_words = command_line(getpid());
    own_words.resize(own_words.size() - std::min(own_words.size(), command.size()));
    if (const std::string warning = tmux_warning(own_words, command); !warning.empty()) warn(warning);
  }
  if (!detach) return run_job(options, command);
  const DetachedJob job = detach_job(options, command, output);
  print_line(job.id);
  if (isatty(STDERR_FILENO) != 0) warn("its output goes to " + job.output);
  return 0;
}

int wait(const JobOptions& options, const Strings& ids, const std::optional<std::string>& name) {
  if (name) return wait_for_jobs(latest_jobs_named(*name), options.wait);
  if (!ids.empty()) return wait_for_jobs(ids, options.wait);
  wait_for_gpus(options);
  return 0;
}

void acquire(const JobOptions& options, pid_t pid, bool json) {
  const Job job = acquire_for(options, pid);
  if (!json) {
    print(shell_script(job.gpus.variables));
    return;
  }
  const auto versions = [&](std::size_t gpu) { return describe_versions(job.held.inventory.gpus[gpu]); };
  print(dump_json({{"job", job.held.lease.id},
                   {"description", job.gpus.description},
                   {"hardware", mapped(job.held.gpus, versions)},
                   {"devices", job.gpus.devices},
                   {"variables", job.gpus.variables}},
                  2));
}

void release(pid_t pid, std::optional<int> exit_code) {
  if (!release_for(pid, exit_code)) warn(fmt::format("nothing to release: process {} has no lease from acquire", pid));
}

int verdict(pid_t pid, int exit_code, bool json) {
  const Verdict found = verdict_for(pid, exit_code);
  const bool is_hosts_fault = exit_code == 0 ? found.is_faulty() : found.blames_host();
  if (json) {
    print(dump_json({{"faulty", is_hosts_fault},
                     {"faults", found.faults},
                     {"kernel", found.messages},
                     {"notes", found.notes},
                     {"trespass", found.trespass_lines()},
                     {"trespassers", mapped(found.trespassers, trespasser_json)},
                     {"working", found.working}},
                    2));
  } else {
    for (const auto& line : found.lines()) print_line(line);
  }
  return is_hosts_fault ? 1 : 0;
}

void export_ctest(const std::string& output) {
  Json resources = Json::object();
  for (const NumberedGpu& gpu : own_gpus().numbered) resources[gpu.type].push_back({{"id", std::to_string(gpu.index)}});
  print_to(output, dump_json({{"version", {{"major", 1}, {"minor", 0}}}, {"local", Json::array({resources})}}, 2));
}

void env(bool json) {
  const OwnGpus gpus = own_gpus();
  if (!json) {
    print(shell_script(gpus.variables));
    return;
  }
  print(dump_json(
      {{"description", gpus.description},
       {"hardware", mapped(gpus.gpus, describe_versions)},
       {"machine", gpus.machine ? Json{{"cpus", gpus.machine->cpus}, {"memory", gpus.machine->memory}} : Json()},
       {"nodes", gpus.nodes},
       {"devices", gpus.devices},
       {"variables", gpus.variables}},
      2));
}

}  // namespace gpuslot::cli
