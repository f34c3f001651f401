// A C++ wrapper for systemd's sd-event loop.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sys/fd.hpp"
#include "sys/units.hpp"

struct sd_event;
struct sd_event_source;

namespace gpuslot {

/// Keeps a callback registered with the loop for as long as the watcher lives. The callback may destroy its own
/// watcher. An error that escapes the callback is logged.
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
  /// Blocks the signal, and calls the callback from the loop whenever the signal arrives.
  [[nodiscard]] Watcher on_signal(int number, std::function<void()> callback);

  /// Waits for one event and handles it. Returns without an event when the uptime reaches `until`.
  void run_once(std::optional<Duration> until);

 private:
  Watcher watch(const Fd& file, unsigned events, std::function<void()> callback);

  sd_event* loop_ = nullptr;
};

}  // namespace gpuslot
