#include "faults/probe.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "confine/cgroup.hpp"
#include "confine/fence.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "leases/job_search.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t kept_output = 1024;
constexpr int time_to_die_ms = 2000;

void detach(const Fd& output) {
  check(setsid(), "setsid");  // so that what it starts can be killed with it
  check(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
  const sigset_t none = signal_set({});
  sigprocmask(SIG_SETMASK, &none, nullptr);
  check(dup2(open_path("/dev/null", O_RDONLY).get(), STDIN_FILENO), "dup2");
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) check(dup2(output.get(), stream), "dup2");
}

/// A runtime may open every GPU that it can reach, and one dead card would then fail the probes of all the others.
/// Where root has no cgroup to write to, as in a container, the probe runs with its variables alone.
bool try_to_fence(pid_t pid, const Inventory& inventory, const Selection& gpus, std::optional<ScratchCgroup>& cgroup) {
  return attempt([&] {
    fence(cgroup.emplace().cgroup(), allowing(container_nodes(as_fenced(inventory), gpus), inventory));
    cgroup->enter(pid);
  });
}

/// What the command would inherit from us that could fail it on a sound card, or "". It gets init's limits if it can.
std::string find_handicap(pid_t pid, const Inventory& inventory, const Selection& gpus) {
  for (const std::size_t gpu : gpus) {
    if (is_hidden(inventory.gpus[gpu])) return "a fence hides its GPU from the process that would run it";
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_STACK}) {
    rlimit ours{};
    rlimit inits{};
    if (getrlimit(resource, &ours) == 0 && prlimit(1, resource, nullptr, &inits) == 0 &&
        ours.rlim_cur < inits.rlim_cur && prlimit(pid, resource, &inits, nullptr) < 0)
      return "the process that would run it is under a ulimit that cannot be lifted";
  }
  return "";
}

}  // namespace

Probe::Probe(const Strings& command, Role role)
    : words_(command), role_(role), command_(command, [this] {
        detach(output_.writer);
        if (role_ == Role::jobs_probe) clearenv();
      }) {
  // The writer stays open here, so that the reader never polls as ended.
  check(fcntl(output_.reader.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

Holder Probe::holder() const {
  return {.kind = HolderKind::probe,
          .name = basename(words_[0]),
          .processes = {.main = identify(pid()), .caller = identify(getpid())}};
}

void Probe::read_output() {
  std::array<char, 65536> buffer;
  const ssize_t length = read(output_.reader.get(), buffer.data(), buffer.size());
  if (length > 0) tail_.append(buffer.data(), static_cast<std::size_t>(length));
  if (tail_.size() > kept_output) tail_.erase(0, tail_.size() - kept_output);
}

ProbeResult Probe::run(const Inventory& inventory, const Selection& gpus, const Lease& lease, Duration timeout,
                       const std::function<bool()>& give_way) {
  const char* own_path = std::getenv("PATH");
  const std::string path = own_path == nullptr ? service_path : fmt::format("{}:{}", own_path, service_path);
  const char* title = role_ != Role::recovery ? "the probe" : "the recovery command";
  if (const std::string handicap = find_handicap(pid(), inventory, gpus); !handicap.empty()) {
    kill(pid(), SIGKILL);
    wait_for(pid());
    return {ProbeResult::End::not_started, fmt::format("{} cannot be started: {}", title, handicap)};
  }
  std::optional<ScratchCgroup> cgroup;
  const bool is_fenced = role_ != Role::recovery && try_to_fence(pid(), inventory, gpus, cgroup);
  Environment variables = host_variables(inventory, gpus, is_fenced);
  variables[job_variable] = lease.id;
  variables.try_emplace("PATH", path);
  using End = ProbeResult::End;
  const Fd pidfd = open_pidfd(pid());
  std::array<pollfd, 2> entries{{{pidfd.get(), POLLIN, 0}, {output_.reader.get(), POLLIN, 0}}};
  const Duration deadline = uptime() + timeout;
  command_.start(variables);
  ProbeResult result;
  while (entries[0].revents == 0 && result.end == End::passed) {
    poll(entries.data(), entries.size(), std::min(poll_timeout(deadline), 250));
    read_output();
    if (entries[0].revents != 0) break;
    if (uptime() >= deadline) {
      result = {End::failed, fmt::format("{} timed out after {}", title, format_duration(timeout))};
    } else if (give_way && give_way()) {
      result.end = End::gave_way;
    }
  }
  kill(-pid(), SIGKILL);  // not yet reaped, so the number is still its own
  result.still_running = poll(entries.data(), 1, time_to_die_ms) <= 0;
  if (result.still_running) {
    result = {End::failed, fmt::format("{} hung, and cannot be killed (pid {})", title, pid()), true};
  } else if (const int status = wait_for(pid()); status != 0 && result.end == End::passed) {
    result = {End::failed, fmt::format("{} failed with {}", title, describe_status(status))};
    // A shell and the loader exit so when they cannot start a program, but a pipeline hides that.
    std::string obstacle = why_not_startable(words_, variables["PATH"].value_or(path));
    if (obstacle.empty() && WIFEXITED(status) && contains(std::array{126, 127}, WEXITSTATUS(status)))
      obstacle = describe_status(status);
    if (!obstacle.empty()) {
      result = {End::not_started,
                fmt::format("{} cannot be started: {}. Fix: sudoedit /etc/gpuslot/config.yaml", title, obstacle)};
    }
  }
  read_output();
  if (!result.text.empty() && !trim(tail_).empty()) result.text += fmt::format("\n{}", trim(tail_));
  return result;
}

Lease lease_for(const Probe& probe, const Inventory& inventory, const Selection& gpus) {
  const Holding held = holding_of(inventory, gpus);
  return {.id = random_id(),
          .holder = probe.holder(),
          .needs = {.requests = held.slots, .for_probe = true},
          .held = held,
          .since = uptime()};
}

}  // namespace gpuslot
