#include "service/scribe.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "service/workers.hpp"
#include "sys/file.hpp"
#include "sys/local_socket.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t largest_outbox = 8 * mebibyte;
/// A packet that the child sends back once it has written all earlier packets.
constexpr std::string_view barrier = "\n";

/// Runs the child that writes the log. Each packet other than a barrier holds a line for the log, which ends in its
/// only newline, followed by a line for the ledger.
int write_packets(const Fd& service) {
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
  become_helper("gpuslot-log", service);
  pollfd entry{service.get(), POLLIN, 0};
  while (true) {
    while (const auto packet = receive_packet(service, mebibyte)) {
      if (packet->text.empty()) return 0;
      if (packet->text == barrier) {
        send_packet(service, barrier);
        continue;
      }
      const std::size_t end = packet->text.find('\n') + 1;
      write_lines({packet->text.substr(0, end), packet->text.substr(end)});
    }
    poll(&entry, 1, -1);
  }
}

}  // namespace

void Scribe::start() {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()), "socketpair");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  fork_child([&](const Channel& /*parent*/) { return write_packets(theirs); });
  readable_ = {};
  socket_ = std::move(ours);
  answers_ = Fd(check(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0), "dup"));
  readable_ = loop_.when_readable(answers_, [this] { take_answer(); });
}

void Scribe::take_answer() {
  const auto packet = receive_packet(answers_, barrier.size());
  if (!packet) return;
  const bool was_killed = packet->text.empty();
  if (was_killed) readable_ = {};
  for (std::size_t left = was_killed ? waiting_.size() : 1; left > 0 && !waiting_.empty(); --left) {
    const auto done = std::move(waiting_.front());
    waiting_.pop_front();
    done();
  }
}

void Scribe::after_writing(std::function<void()> done) {
  constexpr std::size_t most_waiting = 1024;
  if (!socket_ || waiting_.size() >= most_waiting || outbox_size_ > largest_outbox) {
    done();
    return;
  }
  waiting_.push_back(std::move(done));
  write({std::string(barrier)});
}

void Scribe::write(const LogLines& lines) {
  if (outbox_size_ > largest_outbox) {
    note_failure("log an event", Error("the disk is too slow"));
    return;
  }
  outbox_.push_back(lines.log + lines.ledger);
  outbox_size_ += outbox_.back().size();
  flush();
}

void Scribe::flush() {
  writable_ = {};
  for (int restarts = 0; !outbox_.empty() && restarts < 3;) {
    if (!socket_ && !attempt("start the process that writes the log", [&] { start(); })) return;
    const bool is_sent = send_packet(socket_, outbox_.front());
    if (!is_sent && errno == EAGAIN) {
      writable_ = loop_.when_writable(socket_, [this] { flush(); });
      return;
    }
    if (!is_sent && errno != EMSGSIZE) {  // the child has been killed
      socket_ = Fd();
      ++restarts;
      continue;
    }
    if (!is_sent) note_failure("log an event", Error("its line is too long"));
    outbox_size_ -= outbox_.front().size();
    outbox_.pop_front();
  }
}

void Scribe::finish() {
  pollfd entry{socket_.get(), POLLOUT, 0};
  while (is_behind() && poll(&entry, 1, 1000) > 0) flush();
}

}  // namespace gpuslot
