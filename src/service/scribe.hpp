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

  /// It never waits.
  void write(const LogLines& lines);
  void record(const Event& event) { write(lines_for(event)); }
  /// Whether lines are piling up, as when the disk hangs or somebody floods the log.
  [[nodiscard]] bool is_behind() const { return !outbox_.empty(); }
  /// Before the service leaves: waits a moment for those to be sent.
  void finish();

  /// Calls this once all that has been recorded so far is in the log.
  void after_writing(std::function<void()> done);

 private:
  void take_answer();
  void start();
  void flush();

  EventLoop& loop_;
  Fd socket_;
  Fd answers_;  ///< the same socket, as the loop watches a descriptor only once
  Watcher writable_;
  Watcher readable_;
  std::deque<std::function<void()>> waiting_;
  std::deque<std::string> outbox_;
  std::size_t outbox_size_ = 0;
};

}  // namespace gpuslot
