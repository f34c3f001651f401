#include "faults/probe.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "confine/cgroup.hpp"
#include "confine/fence.hpp"
#include "confine/processes.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/store.hpp"
#include "leases/table.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(ProbeOrder, command, title, gpus, job, timeout, also_passes, is_unconfined, variables, input)
GPUSLOT_JSON_FIELDS(ProbeResult, end, how, output, exit_code, unfenced, is_stuck)

namespace {

constexpr std::size_t kept_output = 8192;
constexpr Duration probes_time_to_die = std::chrono::seconds(2);

bool has_sandbox = false;

/// Leaves the service's sandbox, since the operator's commands may need any of the host's files. The sandbox is a mount
/// namespace, which root can leave.
void leave_sandbox() {
  if (has_sandbox)
    check(setns(open_path("/proc/1/ns/mnt", O_RDONLY).get(), CLONE_NEWNS), "leave the service's sandbox");
}

void detach(const Fd& output, const std::string& input) {
  check(setsid(), "setsid");
  check(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  const sigset_t none = signal_set({});
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) check(dup2(output.get(), stream), "dup2");
  if (input.empty()) return;
  const Fd file(check(memfd_create("input", MFD_CLOEXEC), "memfd_create"));
  check(pwrite(file.get(), input.data(), input.size(), 0), "write the command's input");
  check(dup2(file.get(), STDIN_FILENO), "dup2");
}

/// Returns the last few lines of the output that have any text. A program usually says why it fails last, after any
/// banners.
std::string last_lines_of(std::string_view output) {
  constexpr std::size_t most_lines = 5;
  constexpr std::size_t longest_line = 200;
  const auto says_nothing = [](const std::string& line) {
    return line.find_first_not_of(" \t\r!#*+-=_~") == std::string::npos;
  };
  Strings lines = without(split(trim(output), '\n'), says_nothing);
  if (lines.size() > most_lines) lines.erase(lines.begin(), lines.end() - most_lines);
  return join(mapped(lines, [](const std::string& line) { return shortened(line, longest_line); }), "\n");
}

/// One run of a command. The object lives in the child process of a Probe.
class ProbeRun {
 public:
  ProbeRun(const Inventory& inventory, ProbeOrder order) : order_(std::move(order)) {
    // A runtime may open every GPU that it can reach, and one dead card would then fail the probes of all the others.
    // Where root has no cgroup to write to, as in a container, the probe runs with its variables alone.
    try {
      if (!order_.is_unconfined)
        fence(cgroup_.emplace().cgroup(), allowing(container_nodes(as_fenced(inventory), order_.gpus), inventory));
    } catch (const Error& error) {
      result_.unfenced = error.cause();
    }
    const bool is_unified = cgroup_ && host_has_cgroup_v2();
    const Fd none;
    const PendingCommand command(
        order_.command, [this] { detach(output_.writer, order_.input); },
        is_unified ? cgroup_->cgroup().directory : none);
    pid_ = command.pid();
    if (cgroup_ && !is_unified) cgroup_->enter(pid_);
    if (is_unified) cgroup_path_ = cgroup_->cgroup().path;
    check(fcntl(output_.reader.get(), F_SETFL, O_NONBLOCK), "fcntl");
    Environment variables = host_variables(inventory, order_.gpus, !order_.is_unconfined && result_.unfenced.empty());
    variables[job_variable] = order_.job;
    if (order_.variables) variables = {order_.variables->begin(), order_.variables->end()};
    const char* own_path = std::getenv("PATH");
    variables.try_emplace("PATH", own_path == nullptr ? service_path : fmt::format("{}:{}", own_path, service_path));
    path_ = variables.at("PATH").value_or("");
    command.start(variables);
  }

  [[nodiscard]] const std::string& cgroup() const { return cgroup_path_; }

  /// Waits for the command, and returns its result. If a descriptor in `stops` becomes readable, the command is ended
  /// with no result.
  ProbeResult finish(const std::array<int, 2>& stops) {
    const Fd pidfd = open_pidfd(pid_);
    // The pipe's writer stays open here, so that its reader never polls as ended.
    std::array<pollfd, 4> entries{
        {{stops[0], POLLIN, 0}, {stops[1], POLLIN, 0}, {pidfd.get(), POLLIN, 0}, {output_.reader.get(), POLLIN, 0}}};
    const auto is_stopped = [&] { return entries[0].revents != 0 || entries[1].revents != 0; };
    const Duration deadline = time_awake() + order_.timeout;
    while (!is_stopped() && entries[2].revents == 0 && time_awake() < deadline) {
      poll(entries.data(), entries.size(), poll_timeout(uptime() + deadline - time_awake()));
      read_output();
    }
    poll(entries.data(), entries.size(), 0);
    if (is_stopped()) {
      end_as(ProbeResult::End::stopped, "was cancelled");
    } else if (entries[2].revents == 0) {
      end_as(ProbeResult::End::failed, "timed out after " + format_duration(order_.timeout));
    } else {
      kill(-pid_, SIGKILL);  // the command is not reaped yet, so its pid cannot have been reused
      judge(wait_for(pid_));
    }
    const bool may_leave_daemons = order_.is_unconfined && result_.end == ProbeResult::End::passed;
    pid_t stuck = 0;
    if (!may_leave_daemons) stuck = end_all(uptime() + probes_time_to_die, Duration(5));
    if (stuck != 0) {
      // A sound card lets a killed process exit, so this is a failure whatever the reason for the kill.
      end_as(ProbeResult::End::failed, fmt::format("hung, and cannot be killed (pid {})", stuck));
      result_.exit_code = -1;
      result_.is_stuck = true;
    }
    read_output();
    result_.output = last_lines_of(result_.output);
    return result_;
  }

  /// Kills all the command's processes. Returns the pid of one that is still there at the deadline, or 0.
  pid_t end_all(Duration deadline, Duration pause) {
    for (;; poll(nullptr, 0, static_cast<int>(pause.count()))) {
      while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
      ProcessSet found(Scope::everything);
      found.add_own_descendants();
      if (is_populated(cgroup_path_)) found.add_cgroup(cgroup_path_);
      const bool is_late = uptime() >= deadline;
      if (found.processes.empty() && (!found.is_unsettled || is_late)) return 0;
      if (found.spared.empty() && !cgroup_path_.empty()) write_to_cgroup(cgroup_path_, "cgroup.kill", "1");
      for (const Process& process : found.processes) process.signal(SIGKILL);
      if (is_late) return found.processes.front().pid;
    }
  }

 private:
  void end_as(ProbeResult::End end, const std::string& how) {
    result_.end = end;
    result_.how = fmt::format("{} {}", order_.title, how);
  }

  void judge(int status) {
    if (WIFEXITED(status)) result_.exit_code = WEXITSTATUS(status);
    if (status == 0 || result_.exit_code == order_.also_passes) return;
    // A shell and the loader exit with 126 or 127 when they cannot start a program. A pipeline hides that code, so the
    // command itself is inspected first.
    std::string obstacle = why_not_startable(order_.command, path_);
    if (obstacle.empty() && contains(std::array{126, 127}, result_.exit_code)) obstacle = describe_status(status);
    if (obstacle.empty()) {
      end_as(ProbeResult::End::failed, "failed with " + describe_status(status));
    } else {
      end_as(ProbeResult::End::not_started, "cannot be started: " + obstacle);
    }
  }

  void read_output() {
    std::array<char, 65536> buffer{};
    std::string& tail = result_.output;
    const ssize_t length = read(output_.reader.get(), buffer.data(), buffer.size());
    if (length > 0) tail.append(buffer.data(), static_cast<std::size_t>(length));
    if (tail.size() > kept_output) tail.erase(0, tail.size() - kept_output);
  }

  ProbeOrder order_;
  ProbeResult result_;
  std::optional<ScratchCgroup> cgroup_;
  std::string cgroup_path_;  ///< set only on cgroup v2
  Pipe output_;
  pid_t pid_ = 0;
  std::string path_;
};

/// Describes anything that a command would inherit from this process and that could fail it on a sound card, or returns
/// "". Resets this process's resource limits on the way.
std::string find_handicap(const Inventory& inventory, const Selection& gpus) {
  if (std::ranges::any_of(gpus, [&](std::size_t gpu) { return is_hidden(inventory.gpus[gpu]); }))
    return "a fence hides its GPU from the process that would run it";
  return reset_limits() ? "" : "the process that would run it is under a ulimit that cannot be lifted";
}

int run_orders(const Channel& parent) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_NAME, "gpuslot-probing");
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  parent.keep_only_this();
  umask(022);
  leave_sandbox();
  const sigset_t endings = signal_set({SIGHUP, SIGINT, SIGQUIT, SIGTERM});
  const Fd signals(check(signalfd(-1, &endings, SFD_CLOEXEC), "signalfd"));
  std::array<pollfd, 2> entries{{{signals.get(), POLLIN, 0}, {parent.socket().get(), POLLIN, 0}}};
  while (poll(entries.data(), entries.size(), -1) > 0 && entries[0].revents == 0) {
    const auto message = parent.receive();
    if (!message) break;
    const Inventory inventory = parse_inventory(message->at("inventory").get<std::string>());
    const ProbeOrder order = message->at("order");
    if (const std::string handicap = find_handicap(inventory, order.gpus); !handicap.empty()) {
      parent.send(
          ProbeResult{ProbeResult::End::stopped, fmt::format("{} cannot be started: {}", order.title, handicap)});
      continue;
    }
    ProbeRun run(inventory, order);
    parent.send({{"cgroup", run.cgroup()}});
    const ProbeResult result = run.finish({signals.get(), parent.socket().get()});
    parent.send(result);
    if (result.is_stuck) return run.end_all(Duration::max(), Duration(100));
  }
  return 0;
}

/// Kills what is left in a command's cgroup after the Probe's own process has been killed, and removes the cgroup.
void end_orphans(const std::string& cgroup) {
  const Duration deadline = uptime() + probes_time_to_die;
  while (is_populated(cgroup) && uptime() < deadline) {
    ProcessSet found(Scope::everything);
    found.add_cgroup(cgroup);
    for (const Process& process : found.processes) process.signal(SIGKILL);
    poll(nullptr, 0, 5);
  }
  if (!cgroup.empty()) remove_cgroup(cgroup_directory(cgroup));
}

}  // namespace

bool reset_limits() {
  constexpr std::array<std::pair<__rlimit_resource, rlim_t>, 8> usual{{{RLIMIT_AS, RLIM_INFINITY},
                                                                       {RLIMIT_CPU, RLIM_INFINITY},
                                                                       {RLIMIT_DATA, RLIM_INFINITY},
                                                                       {RLIMIT_FSIZE, RLIM_INFINITY},
                                                                       {RLIMIT_RTTIME, RLIM_INFINITY},
                                                                       {RLIMIT_STACK, 8 * mebibyte},
                                                                       {RLIMIT_MEMLOCK, 8 * mebibyte},
                                                                       {RLIMIT_NOFILE, 1024}}};
  bool lifted = true;
  for (const auto& [resource, value] : usual) {
    rlimit ours{};
    rlimit inits{};
    getrlimit(resource, &ours);
    if (prlimit(1, resource, nullptr, &inits) < 0) inits = ours;
    const rlimit wanted{value, std::max(value, inits.rlim_max)};
    const rlimit possible{std::min(value, ours.rlim_max), ours.rlim_max};
    if (setrlimit(resource, &wanted) == 0) continue;
    setrlimit(resource, &possible);
    lifted = lifted && possible.rlim_cur >= std::min(value, inits.rlim_cur);
  }
  return lifted;
}

void run_probes_outside_sandbox() { has_sandbox = true; }

Probe::Probe() : child_(fork_child(run_orders)), process_{child_.pid, open_pidfd(child_.pid)} {}

Probe::~Probe() {
  child_.channel = Channel();
  if (pollfd entry{process_.pidfd.get(), POLLIN, 0}; !is_stuck_) poll(&entry, 1, 5000);
  waitpid(child_.pid, nullptr, WNOHANG);
}

ProbeResult Probe::run(const Inventory& inventory, const ProbeOrder& order, const std::function<bool()>& give_way) {
  child_.channel.send({{"inventory", inventory_text(inventory)}, {"order", order}});
  bool gave_way = false;
  // The child enforces the timeout, but could itself be stopped or frozen, so the parent has a later deadline.
  const Duration deadline = time_awake() + order.timeout + std::chrono::seconds(30);
  std::string cgroup;
  std::optional<Json> answer;
  for (pollfd entry{child_.channel.socket().get(), POLLIN, 0};;) {
    if (poll(&entry, 1, 250) > 0) {
      answer = child_.channel.receive();
      if (!answer || !answer->contains("cgroup")) break;
      cgroup = answer->at("cgroup");
    } else if (time_awake() > deadline) {
      process_.signal(SIGKILL);
      answer.reset();
      break;
    } else if (!gave_way && give_way && give_way()) {
      gave_way = true;
      process_.signal(SIGTERM);
    }
  }
  if (!answer) end_orphans(cgroup);
  ProbeResult result =
      answer ? answer->get<ProbeResult>() : ProbeResult{ProbeResult::End::stopped, order.title + " was killed"};
  if (gave_way && result.end == ProbeResult::End::stopped) result.how = order.title + " gave way to a job";
  is_stuck_ = result.is_stuck;
  return result;
}

}  // namespace gpuslot
