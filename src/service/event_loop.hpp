// sd-event, with callbacks and ownership as C++ has them.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sys/fd.hpp"
#include "sys/units.hpp"

struct sd_event;
struct sd_event_source;

namespace gpuslot {

/// Its callback is called for as long as it lives. That may destroy it. An error that escapes the callback is logged.
class Watcher {
 public:
  Watcher() = default;
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend class EventLoop;
  struct State {
    std::function<void()> callback;
    sd_event_source* source = nullptr;
    ~State();
  };
  std::unique_ptr<State> state_;
};

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  /// The descriptor must outlast the watcher.
  [[nodiscard]] Watcher when_readable(const Fd& file, std::function<void()> callback);
  [[nodiscard]] Watcher when_writable(const Fd& file, std::function<void()> callback);
  /// It blocks the signal.
  [[nodiscard]] Watcher on_signal(int number, std::function<void()> callback);

  /// Handles one event, or returns at this uptime.
  void run_once(std::optional<Duration> until);

 private:
  Watcher watch(const Fd& file, unsigned events, std::function<void()> callback);

  sd_event* loop_ = nullptr;
};

}  // namespace gpuslot
