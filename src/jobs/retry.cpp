#include "jobs/commands.hpp"
#include "jobs/job_list.hpp"
#include "jobs/own_state.hpp"
#include "sys/command.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/lock.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Returns the id of the latest retry of the job `id`, however often the job has been retried, or else `id` itself.
std::string latest_attempt(std::string id) {
  for (const SavedName& name : saved_jobs()) {
    if (!name.retried_as.empty() && name.id.starts_with(id.substr(0, name.id.size()))) id = name.retried_as;
  }
  return id;
}

Strings command_to_submit(const SavedJob& job) {
  Strings words{real_path("/proc/self/exe").value_or("gpuslot"), "run"};
  for (const auto& option : job.options) {
    constexpr std::string_view after = "--after=";
    words.push_back(option.starts_with(after) ? fmt::format("{}{}", after, latest_attempt(option.substr(after.size())))
                                              : option);
  }
  words.emplace_back("--");
  words.insert(words.end(), job.command.begin(), job.command.end());
  return words;
}

/// Submits the saved job again, and returns its new id. It starts a new `gpuslot run`, as the service and `status` read
/// a job's command line and variables in /proc.
std::string submit(const SavedJob& job) {
  const Strings words = command_to_submit(job);
  const Forked child = fork_child([&](Channel& parent) {
    check(chdir(job.directory.c_str()), "enter", job.directory);
    umask(job.umask);
    if (job.variables) clearenv();
    for (const auto& variable : job.variables.value_or(Strings{})) {
      const std::size_t equals = variable.find('=');
      if (equals != std::string::npos) setenv(variable.substr(0, equals).c_str(), variable.c_str() + equals + 1, 1);
    }
    setenv(retry_variable, "1", 1);
    parent.send(std::string(trim(output_of(words).value_or(""))));
    return 0;
  });
  std::string id = child.channel.receive().value_or(Json("")).get<std::string>();
  wait_for(child.pid);
  if (id.empty()) throw Error("it has been refused");  // `run` has said why
  return id;
}

std::string retry_one(const ListedJob& listed) {
  if (!listed.has_ended()) throw Error("it has not ended");
  if (!listed.saved) {
    throw Error(listed.user != user_name(host_uid()) ? "it belongs to " + listed.user
                                                     : "it was not detached, or its record has been pruned");
  }
  if (listed.is_retried()) throw Error("it has been retried already, as " + listed.saved->retried_as);
  SavedJob job = load_job(*listed.saved);
  if (!job.obstacle.empty()) throw Error(job.obstacle);
  if (!job.variables)
    warn(fmt::format("{:.8} has passed and has kept no variables, so it gets your present ones", listed.id));
  job.name.retried_as = submit(job);
  job.variables.reset();  // the new job has them
  save_job(job, true);
  forget_job(*listed.saved);
  return job.name.retried_as;
}

}  // namespace

int retry_jobs(const JobFilter& filter, const std::function<void(const std::string&)>& report) {
  if (filter.ids.empty() && !filter.failed && !filter.lost)
    throw Error("retry needs an id from gpuslot jobs, or --failed or --lost", Exit::usage);
  // Two `retry` commands at once would each queue every job.
  const Fd lock_file = append_to_own_file(open_own_state("", true), "retry.lock", "");
  if (!lock_within(lock_file, std::chrono::minutes(1)))
    throw Error("another `gpuslot retry` of yours has not ended", Exit::timed_out);
  std::vector<ListedJob> jobs = list_jobs(filter).jobs;
  if (filter.ids.empty()) std::erase_if(jobs, [](const ListedJob& job) { return !job.saved || job.is_retried(); });
  if (jobs.empty()) warn("nothing to retry");
  Exit code = Exit::done;
  for (const ListedJob& job : jobs) {
    try {
      report(retry_one(job));
    } catch (const Error& error) {
      warn(fmt::format("{:.8} is not queued again: {}", job.id, error.what()));
      code = Exit::failed;
    }
  }
  return static_cast<int>(code);
}

}  // namespace gpuslot
