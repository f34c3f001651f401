#include "jobs/keeper.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "faults/protocol.hpp"
#include "leases/file_format.hpp"
#include "leases/log.hpp"
#include "monitor/ending.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long a leftover that does not have the GPU open keeps the lease. It may be just about to open it.
constexpr Duration grace(9500);
constexpr Duration look_interval(250);
constexpr int timed_out_code = 124;

struct Orders {
  Lease lease;
  Strings nodes;
  bool end_leftovers = false;
  Environment variables;
};

/// Fields between NULs, and the variables last. The mark at the end shows that `run` did not die half way.
std::string encode(const Job& job) {
  const Inventory& inventory = job.held.inventory;
  Strings nodes;
  for (const std::size_t gpu : job.held.gpus) {
    for (const Node& node : inventory.gpus[gpu].nodes()) nodes.push_back(node.path);
  }
  Strings fields{lease_text(job.held.lease), job.held.lease.file, join(nodes, "\n"),
                 inventory.settings.jobs.end_leftovers ? "end" : ""};
  for (const auto& [name, value] : job.gpus.variables) fields.push_back(name + (value ? "=" + *value : ""));
  fields.emplace_back("=");
  return join(fields, std::string_view("\0", 1));
}

std::optional<Orders> decode(std::string_view text) {
  const Strings fields = split(text, '\0');
  if (fields.size() < 5 || fields.back() != "=") return std::nullopt;
  Orders orders{parse_lease(fields[0]), split(fields[2], '\n'), !fields[3].empty()};
  orders.lease.file = fields[1];
  orders.lease.owner = geteuid();
  for (const auto& field : std::span(fields).subspan(4, fields.size() - 5)) {
    const std::size_t equals = field.find('=');
    orders.variables[field.substr(0, equals)] =
        equals == std::string::npos ? std::nullopt : std::optional(field.substr(equals + 1));
  }
  return orders;
}

/// The keeper's side, once the command runs.
class Watcher {
 public:
  Watcher(const Orders& orders, pid_t command) : orders_(orders), command_(command) {}

  CommandEnd await_command() {
    for (reap(); !has_ended_ && !end_.timed_out; reap()) sleep(std::nullopt);
    end_.has_leftovers = holds_on(uptime());
    return end_;
  }

  /// Returns what to say of them in the log.
  std::string await_leftovers() {
    if (orders_.end_leftovers) {
      end_processes([&] { return leftovers(); }, Containers::left_out);
      return "its leftovers were ended";
    }
    const Duration start = uptime();
    for (; holds_on(start) && !end_.timed_out; reap()) sleep(uptime() + look_interval);
    return fmt::format("its leftovers kept it for {}", format_duration(uptime() - start));
  }

 private:
  [[nodiscard]] std::vector<Process> leftovers() const {
    return descendants_of(orders_.lease.holder.processes.at(1), Containers::left_out);
  }

  /// A list of processes that fork and end while it is made can miss one, so only a second look settles it.
  [[nodiscard]] bool holds_on(Duration since) const {
    const auto look = [&] {
      return std::ranges::any_of(leftovers(), [&](const Process& process) {
        return uptime() < since + grace || has_open(process.pid, orders_.nodes);
      });
    };
    if (!has_children_) return false;
    if (look()) return true;
    return look();
  }

  void reap() {
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
      if (ended == command_) end_.status = status;
      has_ended_ = has_ended_ || ended == command_;
    }
    has_children_ = ended == 0;
  }

  /// Until a child ends, or that time. At the time limit it ends the job.
  void sleep(std::optional<Duration> until) {
    const std::optional<Duration> limit = orders_.lease.ends;
    if (limit && uptime() >= *limit) {
      end_.timed_out = true;
      end_holder(orders_.lease, time_is_up);
      return;
    }
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    const int left = poll_timeout(limit && until ? std::min(limit, until) : limit ? limit : until);
    const timespec timeout{left / 1000, left % 1000 * 1000000L};
    sigtimedwait(&child, nullptr, left < 0 ? nullptr : &timeout);
  }

  const Orders& orders_;
  const pid_t command_;
  CommandEnd end_;
  bool has_ended_ = false;
  bool has_children_ = true;
};

/// The caller's pipes and locks must not stay open for as long as a leftover lives.
void let_go_of_callers_files(const Fd& kept) {
  const auto file = static_cast<unsigned>(kept.get());
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != kept.get()) dup2(null, stream);
  }
  close_range(STDERR_FILENO + 1, file - 1, 0);
  close_range(std::max(file, 2U) + 1, ~0U, 0);
  std::ignore = chdir("/");
}

template <typename Value>
void send(const Fd& pipe, const Value& value) {
  std::ignore = write(pipe.get(), &value, sizeof value);
}

template <typename Value>
std::optional<Value> receive(const Fd& pipe) {
  Value value{};
  return TEMP_FAILURE_RETRY(read(pipe.get(), &value, sizeof value)) == sizeof value ? std::optional(value)
                                                                                    : std::nullopt;
}

void keep(const Strings& command, const Inventory& inventory, const JobCgroup* cgroup, const Fd& from_run, Fd& to_run) {
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  const Fd none;
  std::optional<PendingCommand> child(
      std::in_place, command, [&] { close(to_run.get()); }, cgroup != nullptr ? cgroup->directory() : none);
  const pid_t pid = child->pid();
  // Out of the caller's process group, so that what is sent to all of that does not end us before the job.
  setsid();
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_NAME, "gpuslot-keeper");
  send(to_run, pid);

  const auto orders = decode(read_all(from_run.get(), "the pipe", 16 * mebibyte));
  if (!orders) {
    child.reset();
    kill(pid, SIGKILL);
    wait_for(pid);
    return;
  }
  try {
    child->start(orders->variables);
  } catch (const SystemError& error) {
    if (error.number() != EPIPE) warn(error.what());  // else the command was killed just now, which is then its end
  }
  child.reset();
  let_go_of_callers_files(to_run);
  Watcher watcher(*orders, pid);
  CommandEnd end = watcher.await_command();
  end.verdict_follows = needs_verdict(inventory, orders->lease, exit_code_of(end));
  if (end.verdict_follows) send(to_run, end);
  const std::string verdict = end.verdict_follows ? verdict_text(verdict_after(orders->lease, exit_code_of(end))) : "";
  if (!end.has_leftovers) finish_job(orders->lease, end);
  if (end.verdict_follows) {
    std::ignore = write(to_run.get(), verdict.data(), verdict.size());
  } else {
    send(to_run, end);
  }
  to_run = Fd();
  if (end.has_leftovers) finish_job(orders->lease, end, watcher.await_leftovers());
}

}  // namespace

Keeper::Keeper(const Strings& command, const Inventory& inventory, const JobCgroup* cgroup)
    : pid_(check(fork(), "fork")) {
  if (pid_ == 0) {
    orders_.writer = Fd();
    news_.reader = Fd();
    const int code = report_errors([&] {
      keep(command, inventory, cgroup, orders_.reader, news_.writer);
      return 0;
    });
    if (cgroup != nullptr) cgroup->remove();
    _exit(code);
  }
  orders_.reader = Fd();
  news_.writer = Fd();
}

pid_t Keeper::command_pid() {
  const auto pid = receive<pid_t>(news_.reader);
  if (!pid) throw Error("the command could not be given a process");
  return *pid;
}

void Keeper::start(const Job& job) {
  write_all(orders_.writer.get(), encode(job), "the pipe");
  orders_.writer = Fd();
}

std::optional<CommandEnd> Keeper::read_end() { return receive<CommandEnd>(news_.reader); }

Verdict Keeper::read_verdict() {
  const std::string text = read_all(news_.reader.get(), "the pipe", 2 * mebibyte);
  return text.ends_with('.') ? parse_verdict(text) : Verdict{};
}

void finish_job(const Lease& lease, const CommandEnd& end, const std::string& message) {
  // Logged even if its file was lost: nobody else ends a lease whose process is alive.
  unlink(fmt::format("{}/{}", paths::leases, lease.file).c_str());
  record_release(lease, message, exit_code_of(end));
}

int exit_code_of(const CommandEnd& end) {
  return end.timed_out             ? timed_out_code
         : WIFSIGNALED(end.status) ? 128 + WTERMSIG(end.status)
                                   : WEXITSTATUS(end.status);
}

}  // namespace gpuslot
