// The service's children, which do all that can hang or take long: whatever reads a driver, another process's memory or
// the disk. A worker that has finished is kept for the next task, since a fork would delay a job more than the task
// does.
#pragma once

#include <deque>
#include <list>

#include "service/event_loop.hpp"
#include "sys/channel.hpp"
#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/process.hpp"

namespace gpuslot {

/// Tasks of one lane wait for each other, and never for those of another.
struct Lane {
  enum class Kind {
    host,   ///< looking at the host for a pick
    watch,  ///< watching the running holders
    quick,  ///< a short step for one user's lease
    slow,   ///< a probe, or whatever else one user has asked for
  };
  Kind kind = Kind::host;
  uid_t user = 0;
  bool operator==(const Lane&) const = default;
};

class Workers {
 public:
  using OnFailure = std::function<void(const Error&)>;

  explicit Workers(EventLoop& loop) : loop_(loop) {}

  /// Calls `task(argument)` in a worker. Exactly one of the callbacks is called later, from the loop.
  template <auto task, typename Argument, typename OnResult>
  void run(Lane lane, Duration timeout, const Argument& argument, OnResult on_result, OnFailure on_failure) {
    const Function function = [](const Json& json) { return Json(task(json.get<Argument>())); };
    const auto read_result = [on_result](const Json& json) { on_result(json.get<decltype(task(argument))>()); };
    waiting_.push_back({lane, timeout, function, Json(argument), read_result, std::move(on_failure)});
  }

  /// Starts the tasks that may start, and gives up on those whose time has run out. Returns whether any has failed.
  bool advance();
  [[nodiscard]] std::optional<Duration> next_time() const;
  /// Returns the number of this lane's tasks that are waiting or running.
  [[nodiscard]] std::size_t load_of(Lane lane) const;
  [[nodiscard]] bool is_idle() const;

 private:
  using Function = Json (*)(const Json&);
  struct Task {
    Lane lane;
    Duration timeout;
    Function function;
    Json argument;
    std::function<void(const Json&)> on_result;
    OnFailure on_failure;
  };
  struct Worker {
    Forked child;
    Process process;
    Watcher watcher;
    std::optional<Task> task;
    Duration deadline{};
  };

  [[nodiscard]] std::size_t running_in(Lane lane) const;
  Worker& idle_worker();
  void read_result(Worker& worker);
  void dismiss(Worker& worker);

  EventLoop& loop_;
  std::deque<Task> waiting_;
  std::list<Worker> workers_;
};

/// Prepares a child of the service that goes on running the service's code. Names the process, closes the service's
/// descriptors except `kept`, unblocks all signals, and forbids the child to start a service.
void become_helper(const char* name, const Fd& kept);

}  // namespace gpuslot
