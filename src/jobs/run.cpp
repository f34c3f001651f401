#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "jobs/advice.hpp"
#include "jobs/command_log.hpp"
#include "jobs/commands.hpp"
#include "jobs/isolation.hpp"
#include "jobs/job_command.hpp"
#include "jobs/parents.hpp"
#include "jobs/requeue.hpp"
#include "jobs/supervision.hpp"
#include "schedulers/allocation.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

void tell_of_verdict(const Aftermath& aftermath) {
  if (aftermath.termination && !aftermath.termination->why.empty()) warn(with_user_names(aftermath.termination->why));
  for (const auto& line : aftermath.ruling.lines) warn(line);
}

void tell_of_leftovers(const Aftermath& aftermath, const Lease& lease) {
  if (aftermath.leftovers.empty()) return;
  Strings named = aftermath.leftovers;
  if (aftermath.leftover_count > named.size())
    named.push_back(fmt::format("{} more", aftermath.leftover_count - named.size()));
  const std::string slots = join(lease.held.slots, ", ");
  warn(fmt::format(
      "the job has left {} running, which {}", join(named, ", "),
      aftermath.termination
          ? fmt::format("will be ended before {} is free", slots)
          : fmt::format("will keep {} while it has the GPU open, and otherwise for ten minutes, or ten seconds if "
                        "anyone asks for it{}",
                        slots, lease.isolation == Isolation::fenced ? ". It can open no GPU after that" : "")));
}

/// Gets the job its GPUs and prepares its command, which then only has to be started.
void prepare_job(Job& job, JobCommand& command, const Strings& words, const JobOptions& options,
                 std::vector<pid_t> ancestors, const std::vector<ProcessId>& parents) {
  const StoredInventory stored = load_stored_inventory();
  // Connect first, so that a user who is not a member is told of that before any other error.
  job.service.connect();
  // conmon detaches itself. As a subreaper, `run` adopts it, so the service can still tell which job a container
  // belongs to.
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  if (options.no_fence) require_no_guard();
  FrontEnd front_end{.ancestors = std::move(ancestors)};
  // A detached job is likely to wait, so its command is not forked early.
  if (!options.is_detached()) {
    front_end.while_asking = [&] {
      if (job.request.follows.empty() && !job.request.gives_back) log_command(job.request.id, words);
      command.prepare_early(stored.inventory);
    };
  }
  front_end.before_waiting = [&] {
    command.dispose();
    return Interruptions{.processes = parents, .why = "the parent of `run` ended while the job waited for a GPU"};
  };
  front_end.before_taking = [&](const Acquired& offered, request::Take& take) {
    return command.prepare(offered, take);
  };
  take_gpus(job, stored, options, front_end);
  begin_job(job, options, command.check(job.held));
  warn_of_replaced_selectors(job);
}

/// Returns the command's exit code, or kills this process with the signal that killed the command. A shell stops a loop
/// only if its own child died of the interrupt.
int exit_as(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(status), SIG_DFL);
  const sigset_t only = signal_set({WTERMSIG(status)});
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace

int run_job(const JobOptions& options, const Strings& words) {
  if (words.empty()) throw Error("run needs a command, as in: gpuslot run -- rocminfo", Exit::usage);
  const auto parents = options.dies_with_parent ? parents_to_die_with() : std::vector<ProcessId>{};
  Job job = new_job(options, basename(words[0]));
  job.request.is_run = true;
  std::vector<pid_t> ancestors = lineage(getpid());
  const bool is_scheduled = is_in_a_schedulers_job(ancestors);
  if (!is_scheduled) ancestors.resize(1);  // so that the ancestors' variables are not read again
  JobCommand command(words, options, is_scheduled);
  std::optional<Requeuer> requeuer;
  JobEnd end;
  for (bool runs_again = true; runs_again;) {
    try {
      prepare_job(job, command, words, options, ancestors, parents);
    } catch (const std::exception& error) {
      command.dispose();
      give_up(job.service, job.request, error);
      throw;
    }
    if (options.requeues && !requeuer) requeuer.emplace();
    end = supervise(job, command, parents, options.note_result);
    tell_of_verdict(end.aftermath);
    runs_again = requeuer && requeuer->prepare_next_attempt(job, end);
    if (runs_again) command.forget();
  }
  const int status = end.status;
  const Aftermath& aftermath = end.aftermath;
  const Termination termination = aftermath.termination.value_or(Termination{});
  if (options.note_result && (termination.by || termination.at_limit)) options.note_result(false);
  if (aftermath.unused_for && !aftermath.termination && !aftermath.ruling.blames_host)
    warn_of_unused_gpus(job, *aftermath.unused_for);
  tell_of_leftovers(aftermath, job.held.lease);
  if (options.fault_code && aftermath.ruling.blames_host && (status != 0 || termination.at_limit))
    return *options.fault_code;
  // _exit skips the destructors. After the fork, each page that a destructor touches would cost a page fault.
  _exit(termination.at_limit ? code_at_limit : exit_as(status));
}

}  // namespace gpuslot
