// The child that writes the service's log, so that a slow disk holds up no grant. It writes all that it has been sent,
// even if the service is killed first.
#pragma once

#include <deque>

#include "leases/log.hpp"
#include "service/event_loop.hpp"

namespace gpuslot {

class Scribe {
 public:
  explicit Scribe(EventLoop& loop) : loop_(loop) {}

  /// Queues the lines for the child to write, and never waits.
  void write(const LogLines& lines);
  void record(const Event& event) { write(lines_for(event)); }
  /// Returns whether lines are piling up, as when the disk hangs or somebody floods the log.
  [[nodiscard]] bool is_behind() const { return !outbox_.empty(); }
  /// Returns whether lines are queued with no child to take them, as when the host could not fork just then.
  [[nodiscard]] bool is_stalled() const { return is_behind() && !writable_; }
  /// Sends the queued lines to the child, and starts one if there is none.
  void flush();
  /// Waits a moment for the queued lines to be sent to the child. Call it before the service exits.
  void finish();

  /// Calls `done` once all that has been recorded so far is in the log, or at once if too much is queued already.
  void after_writing(std::function<void()> done);

 private:
  void take_answer();
  void start();

  EventLoop& loop_;
  Fd socket_;
  Fd answers_;  ///< a duplicate of socket_, since the loop can watch a descriptor only once
  Watcher writable_;
  Watcher readable_;
  std::deque<std::function<void()>> waiting_;
  std::deque<std::string> outbox_;
  std::size_t outbox_size_ = 0;
};

}  // namespace gpuslot
