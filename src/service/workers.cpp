#include "service/workers.hpp"

#include <sys/prctl.h>

#include "client/service_process.hpp"
#include "confine/guard.hpp"
#include "sys/clock.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t most_idle_workers = 2;

/// Returns how many of a lane's tasks may run at once. The watch lane is no wider than the number of idle workers that
/// are kept, so that it costs no fork.
std::size_t width_of(Lane lane) {
  if (lane.kind == Lane::Kind::watch) return most_idle_workers;
  return lane.kind == Lane::Kind::slow ? 32 : 8;
}

// The worker is a fork of the service, so a function has the same address in both.
int serve_tasks(const Channel& service, pid_t service_pid) {
  become_helper("gpuslot-worker", service.socket());
  while (const auto order = service.receive()) {
    // The parent-death signal is set for each task, since the kernel clears it when a task takes on a user's ids.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != service_pid) return 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto function = reinterpret_cast<Json (*)(const Json&)>(order->at("function").get<std::uintptr_t>());
    attempt("pass the guard", pass_guard);
    service.send({{"result", function(order->at("argument"))}});
  }
  return 0;
}

}  // namespace

void become_helper(const char* name, const Fd& kept) {
  prctl(PR_SET_NAME, name);
  close_all_but({kept.get()});
  never_start_service();
  const sigset_t none = signal_set({});
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

bool Workers::advance() {
  std::vector<std::pair<Task, Error>> failed;
  for (auto worker = workers_.begin(); worker != workers_.end();) {
    Worker& each = *worker;
    ++worker;  // before dismiss removes `each` from the list
    if (!each.task || uptime() < each.deadline) continue;
    const Error error("it did not finish in " + format_duration(each.task->timeout), Exit::timed_out);
    failed.emplace_back(std::move(*each.task), error);
    dismiss(each);
  }
  for (auto task = waiting_.begin(); task != waiting_.end();) {
    if (running_in(task->lane) >= width_of(task->lane)) {
      ++task;
      continue;
    }
    try {
      Worker& worker = idle_worker();
      worker.child.channel.send(
          {{"function", reinterpret_cast<std::uintptr_t>(task->function)}, {"argument", std::move(task->argument)}});
      worker.deadline = uptime() + task->timeout;
      worker.task = std::move(*task);
    } catch (const Error& error) {
      failed.emplace_back(std::move(*task), error);
    }
    task = waiting_.erase(task);
  }
  for (const auto& [task, error] : failed) task.on_failure(error);
  return !failed.empty();
}

std::optional<Duration> Workers::next_time() const {
  std::optional<Duration> first;
  for (const Worker& worker : workers_) {
    if (worker.task) first = std::min(first.value_or(worker.deadline), worker.deadline);
  }
  return first;
}

std::size_t Workers::running_in(Lane lane) const {
  return std::ranges::count_if(workers_, [&](const Worker& each) { return each.task && each.task->lane == lane; });
}

std::size_t Workers::load_of(Lane lane) const {
  return running_in(lane) + std::ranges::count(waiting_, lane, &Task::lane);
}

bool Workers::is_idle() const { return waiting_.empty() && !next_time(); }

Workers::Worker& Workers::idle_worker() {
  const auto idle = std::ranges::find_if(workers_, [](const Worker& each) { return !each.task; });
  if (idle != workers_.end()) return *idle;
  Forked child = fork_child([service = getpid()](const Channel& parent) { return serve_tasks(parent, service); });
  Worker& worker = workers_.emplace_back();
  worker.process = {child.pid, open_pidfd(child.pid)};
  worker.child = std::move(child);
  worker.watcher = loop_.when_readable(worker.child.channel.socket(), [this, &worker] { read_result(worker); });
  return worker;
}

void Workers::read_result(Worker& worker) {
  const std::optional<Task> task = std::exchange(worker.task, std::nullopt);
  std::optional<Json> answer;
  try {
    answer = worker.child.channel.receive();
    if (!answer) throw Error("the process that did it was killed");
  } catch (const Error& error) {
    dismiss(worker);
    if (task) task->on_failure(error);
    return;
  }
  const auto idle = std::ranges::count_if(workers_, [](const Worker& each) { return !each.task; });
  if (static_cast<std::size_t>(idle) > most_idle_workers) dismiss(worker);
  task.value().on_result(answer->at("result"));
}

// A worker that is stuck in a driver dies only when the driver lets it, so this does not wait for the worker.
void Workers::dismiss(Worker& worker) {
  worker.process.signal(SIGKILL);
  workers_.remove_if([&](const Worker& each) { return &each == &worker; });
}

}  // namespace gpuslot
