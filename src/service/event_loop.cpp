#include "service/event_loop.hpp"

#include <systemd/sd-event.h>

#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

void check_sd_event(int result, const char* operation) {
  if (result < 0) fail_errno(operation, {}, -result);
}

int call_back(void* callback) {
  // The callback is copied, since it may destroy its own watcher.
  const auto own = *static_cast<std::function<void()>*>(callback);
  attempt("handle an event", own);
  return 0;
}

}  // namespace

Watcher::State::~State() { sd_event_source_disable_unref(source); }

EventLoop::EventLoop() { check_sd_event(sd_event_new(&loop_), "make the event loop"); }

EventLoop::~EventLoop() { sd_event_unref(loop_); }

Watcher EventLoop::watch(const Fd& file, unsigned events, std::function<void()> callback) {
  Watcher watcher;
  watcher.state_ = std::make_unique<Watcher::State>();
  watcher.state_->callback = std::move(callback);
  const auto handler = [](sd_event_source*, int, std::uint32_t, void* data) { return call_back(data); };
  check_sd_event(
      sd_event_add_io(loop_, &watcher.state_->source, file.get(), events, handler, &watcher.state_->callback),
      "watch a descriptor");
  return watcher;
}

Watcher EventLoop::when_readable(const Fd& file, std::function<void()> callback) {
  return watch(file, EPOLLIN, std::move(callback));
}

Watcher EventLoop::when_writable(const Fd& file, std::function<void()> callback) {
  return watch(file, EPOLLOUT, std::move(callback));
}

Watcher EventLoop::on_signal(int number, std::function<void()> callback) {
  const sigset_t only = signal_set({number});
  sigprocmask(SIG_BLOCK, &only, nullptr);
  Watcher watcher;
  watcher.state_ = std::make_unique<Watcher::State>();
  watcher.state_->callback = std::move(callback);
  const auto handler = [](sd_event_source*, const signalfd_siginfo*, void* data) { return call_back(data); };
  check_sd_event(sd_event_add_signal(loop_, &watcher.state_->source, number, handler, &watcher.state_->callback),
                 "watch a signal");
  return watcher;
}

void EventLoop::run_once(std::optional<Duration> until) {
  const std::uint64_t microseconds = until ? std::uint64_t{1000} * poll_timeout(until) : UINT64_MAX;
  check_sd_event(sd_event_run(loop_, microseconds), "wait for an event");
}

}  // namespace gpuslot
