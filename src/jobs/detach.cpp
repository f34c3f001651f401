#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "confine/cgroup.hpp"
#include "confine/membership.hpp"
#include "jobs/command_log.hpp"
#include "jobs/commands.hpp"
#include "jobs/job_cgroup.hpp"
#include "jobs/login.hpp"
#include "jobs/named_descriptors.hpp"
#include "jobs/saved_job.hpp"
#include "schedulers/allocation.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Throws if the program cannot be run. Without this check, a typing error would show only after hours in the queue.
void require_program(const std::string& program) {
  const int cause = program_error(program);
  if (cause == 0) return;
  throw Error(errno_text("run", program, cause), cause == ENOENT ? Exit::not_found : Exit::not_executable);
}

struct OutputFile {
  Fd file;
  bool is_new = false;
};

/// Opens a job's output file for appending, so that jobs can share a file. The open does not block, since a FIFO might
/// never get a reader.
OutputFile open_output(const std::string& path, bool may_exist) {
  constexpr int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
  OutputFile output{Fd(open(path.c_str(), flags | O_CREAT | O_EXCL, 0666)), true};
  if (!output.file && errno == EEXIST && may_exist) output = {Fd(open(path.c_str(), flags | O_CREAT, 0666))};
  if (!output.file) throw Error(errno_text("write the job's output to", path), "name another file with --output");
  check(fcntl(output.file.get(), F_SETFL, O_APPEND), "fcntl", path);
  return output;
}

std::string with_id(std::string path, const std::string& id) {
  for (std::size_t at = path.find("%j"); at != std::string::npos; at = path.find("%j", at)) path.replace(at, 2, id);
  return path;
}

/// Saves the job for `retry`. Warns and returns nullopt if the job cannot be saved, in which case it still runs.
std::optional<SavedJob> save_for_retry(const JobOptions& options, const Strings& command, bool keeps_descriptors) {
  SavedJob job = describe_this_job(options.id, options.as_given, command);
  if (keeps_descriptors) job.obstacle = "its input came through a descriptor";
  if (is_in_a_schedulers_job(lineage(getpid()))) job.obstacle = "it was inside a scheduler's job";
  if (!job.obstacle.empty()) job.variables = Strings{};
  try {
    save_job(job, true);
  } catch (const Error& error) {
    warn(fmt::format("warning: `gpuslot retry` will not know this job: {}", error.what()));
    return std::nullopt;
  }
  attempt("prune the saved jobs", prune_saved_jobs);
  return job;
}

/// Returns the callback for JobOptions::note_result. Variables may hold secrets, so the callback removes them from the
/// saved job once the job has passed, and puts them back if the job turns out to have failed.
std::function<void(bool)> keeper_of_variables(const std::optional<SavedJob>& saved) {
  return [&saved, has_variables = true](bool has_passed) mutable {
    const bool needs_variables = !has_passed;
    if (!saved || has_variables == needs_variables) return;
    has_variables = needs_variables;
    SavedJob job = *saved;
    if (has_passed) job.variables.reset();
    warn_on_error([&] { save_job(job, false); });
  };
}

/// Has the service move this process out of the jobs around it. A job that submits a detached job must neither wait for
/// the detached job nor end it.
void leave_jobs_around() {
  if (!host_has_cgroup_v2() || !is_within_a_job(cgroup_path_of(getpid(), ""))) return;
  Connection().call(request::StepOut{is_in_a_schedulers_job(lineage(getpid()))});
}

/// Runs the job in the detached process. Until the job is accepted, an error goes to the caller, and the output file
/// keeps its earlier contents.
int run_detached(Channel& caller, JobOptions options, const Strings& command, const Fd& output,
                 const std::vector<int>& kept, bool keeps_output) {
  setsid();
  prctl(PR_SET_NAME, detached_run_name);
  std::signal(SIGCHLD, SIG_DFL);
  leave_jobs_around();
  outlive_login(options.id.substr(0, short_id_length));
  std::ranges::for_each(kept, stop_sharing_position);
  const off_t earlier = keeps_output ? 0 : lseek(output.get(), 0, SEEK_END);
  caller.keep_only_this(output.get(), kept);
  options.accepted = [&] {
    if (!caller.socket()) return;
    if (earlier > 0) check(ftruncate(STDOUT_FILENO, 0), "empty the job's output file");
    // The caller is answered only once, so its channel is closed here.
    const Channel channel = std::exchange(caller, Channel());
    channel.send(true);
  };
  try {
    return run_job(options, command);
  } catch (const std::exception& error) {
    if (caller.socket()) throw;
    warn(error.what());
    return 1;
  }
}

}  // namespace

DetachedJob detach_job(JobOptions options, const Strings& command, const std::string& output) {
  if (command.empty()) throw Error("run needs a command, as in: gpuslot run --detach -- make check", Exit::usage);
  if (output == "-")
    throw Error("a detached job has no terminal to write to", "name a file with --output", Exit::usage);
  require_program(command[0]);
  const std::vector<int> kept = descriptors_to_keep(command);
  options.id = random_id();
  const bool is_retry = std::getenv(retry_variable) != nullptr;
  unsetenv(retry_variable);
  DetachedJob job{options.id.substr(0, short_id_length)};
  job.output = with_id(output.empty() ? "gpuslot-%j.out" : output, job.id);
  const OutputFile opened = open_output(job.output, !output.empty());
  const std::optional<SavedJob> saved = save_for_retry(options, command, !kept.empty());
  options.note_result = keeper_of_variables(saved);
  log_command(options.id, command, job.output);
  try {
    const Forked child = fork_child(
        [&](Channel& caller) { return run_detached(caller, options, command, opened.file, kept, is_retry); });
    if (!child.channel.receive()) throw Error("the job was killed before it had a place in the queue");
  } catch (const Error&) {
    if (opened.is_new) unlink(job.output.c_str());
    if (saved) attempt("forget the refused job", [&] { forget_job(saved->name); });
    throw;
  }
  if (options.time_limit) warn_on_error([&] { warn_if_limit_is_cut(load_inventory(), options); });
  return job;
}

}  // namespace gpuslot
