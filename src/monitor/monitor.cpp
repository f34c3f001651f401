#include "monitor/monitor.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "confine/fence.hpp"
#include "leases/file_format.hpp"
#include "monitor/supervision.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(CommandEnd, status, timed_out, why, cancelled_by)
GPUSLOT_JSON_FIELDS(Aftermath, verdict, blames_host, is_held, leftovers, is_terminating, monitor_stays)

namespace {

constexpr int timed_out_code = 124;

/// Out of the caller's session, so that what is sent to all of that does not end us before the holder.
void become_monitor(const sigset_t& blocked) {
  setsid();
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_NAME, monitor_name);
  check(chdir("/"), "chdir");
}

Lease lease_in(const Json& orders) {
  Lease lease = parse_lease(orders["lease"].get<std::string>());
  lease.file = orders["file"];
  lease.held.numbers = lease_named(lease.file).value().held.numbers;
  return lease;
}

int monitor_process(const Channel& caller, const Inventory& inventory, const Monitor::FindExitCode& find_exit_code) {
  become_monitor(supervision_signals());
  caller.keep_only_this();  // a runtime and a shell both wait for the end of our output
  const auto orders = caller.receive();
  if (!orders) return 0;
  Supervision supervision(inventory, lease_in(*orders));
  supervision.await_main();
  const std::optional<int> exit_code = find_exit_code();
  if (supervision.try_to_end(exit_code).is_held) supervision.await_the_rest(exit_code);
  return 0;
}

/// Returns the lease; nothing if the job was refused, or its caller was killed first.
std::optional<Lease> start_command(Channel& caller, const Strings& words, const JobCgroup* cgroup) {
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  const Fd none;
  const PendingCommand command(
      words, [&] { caller = Channel(); }, cgroup != nullptr ? cgroup->directory() : none);
  sigset_t all;
  sigfillset(&all);
  become_monitor(all);
  caller.send({{"pid", command.pid()}});
  while (const auto orders = caller.receive()) {
    if (orders->contains("lease")) {
      command.start(orders->at("variables").get<Environment>());
      return lease_in(*orders);
    }
    caller.send(command.access_errors(orders->at("nodes")));
  }
  kill(command.pid(), SIGKILL);
  wait_for(command.pid());
  return std::nullopt;
}

int monitor_command(Channel& caller, const Inventory& inventory, const Strings& words, const JobCgroup* cgroup) {
  const std::optional<Lease> lease = start_command(caller, words, cgroup);
  caller.keep_only_this();  // the caller's pipes and locks must not stay open for as long as a leftover lives
  if (!lease) return cgroup == nullptr || cgroup->path().empty() || close_fence(cgroup->path(), inventory) ? 0 : 1;
  Supervision supervision(inventory, *lease, &caller);
  const CommandEnd end = supervision.await_main();
  caller.send(end);
  Aftermath after = supervision.try_to_end(end.exit_code());
  const std::string directory = cgroup_directory(lease->cgroup);
  after.monitor_stays = after.is_held || (!lease->cgroup.empty() && exists(directory));
  caller.send(after);
  if (after.is_held) supervision.await_the_rest(end.exit_code());
  // podman's helpers take a moment to tidy up after a container. A cgroup that outlasts us goes with a later job's
  // start.
  for (int tries = 0;
       after.monitor_stays && !lease->cgroup.empty() && tries < 50 && !remove_cgroup(directory) && exists(directory);
       ++tries)
    usleep(100000);
  return 0;
}

/// A monitor that could not let go of its caller's files must fail before there is a lease.
Forked fork_monitor(const std::function<int(Channel&)>& body) {
  check(close_range(~0U, ~0U, 0), "close_range, which needs Linux 5.9");
  return fork_child(body);
}

}  // namespace

int CommandEnd::exit_code() const {
  return timed_out ? timed_out_code : WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

Monitor::Monitor(const Inventory& inventory, const FindExitCode& find_exit_code)
    : child_(fork_monitor([&](const Channel& caller) { return monitor_process(caller, inventory, find_exit_code); })) {}

Monitor::Monitor(const Inventory& inventory, const Strings& command, const JobCgroup* cgroup, Descriptors descriptors)
    : child_(fork_monitor([&](Channel& caller) {
        if (descriptors == Descriptors::standard)
          close_all_but({caller.socket().get(), cgroup != nullptr ? cgroup->directory().get() : -1});
        return monitor_command(caller, inventory, command, cgroup);
      })) {}

pid_t Monitor::command_pid() const {
  const auto news = child_.channel.receive();
  if (!news) throw Error("the command could not be given a process");
  return news->at("pid");
}

std::vector<int> Monitor::access_errors(const Strings& nodes) const {
  child_.channel.send({{"nodes", nodes}});
  return child_.channel.receive().value_or(Json::array());
}

void Monitor::start(const Lease& lease, const Environment& variables) const {
  if (lease.idle_limit) attempt([&] { warn_of_idle_limit(load_inventory(), lease); });
  child_.channel.send({{"lease", lease_text(lease)}, {"file", lease.file}, {"variables", variables}});
}

std::optional<std::variant<std::string, CommandEnd>> Monitor::read_warning_or_end() const {
  const auto news = child_.channel.receive();
  if (!news) return std::nullopt;
  if (news->contains("warning")) return text_member(*news, "warning");
  return news->get<CommandEnd>();
}

std::optional<Aftermath> Monitor::read_aftermath() const {
  return child_.channel.receive().value_or(Json()).get<std::optional<Aftermath>>();
}

std::vector<Process> remaining_processes(const Lease& lease) {
  const ProcessId& main = lease.holder.processes.main;
  ProcessSet found(Scope::leftovers);
  if (!is_alive(main) || (is_surely_alive(main) && is_ending(main.pid))) found.add(lease);
  return std::move(found.processes);
}

std::string describe_process(const Process& process) {
  return fmt::format("{} ({})", process.pid, read_proc(process.pid, "comm").value_or("?"));
}

void restore_leases() {
  for (const auto& name : list_directory("/proc")) {
    const pid_t pid = parse_number<pid_t>(name).value_or(0);
    if (pid != 0 && read_proc(pid, "comm") == monitor_name) Process{pid, open_pidfd(pid)}.notify(restore_notice);
  }
}

}  // namespace gpuslot
