#include "health/probe.hpp"

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t kept_output = 1024;
constexpr int time_to_die_ms = 2000;

void detach(const Fd& output) {
  check(setsid(), "setsid");  // so that what it starts can be killed with it
  check(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
  check(dup2(open_path("/dev/null", O_RDONLY).get(), STDIN_FILENO), "dup2");
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) check(dup2(output.get(), stream), "dup2");
}

}  // namespace

Probe::Probe(const Strings& command) : command_(command, [this] { detach(output_.writer); }) {
  // The writer stays open here, so that the reader never polls as ended.
  check(fcntl(output_.reader.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

void Probe::read_output() {
  std::array<char, 65536> buffer;
  const ssize_t length = read(output_.reader.get(), buffer.data(), buffer.size());
  if (length > 0) tail_.append(buffer.data(), static_cast<std::size_t>(length));
  if (tail_.size() > kept_output) tail_.erase(0, tail_.size() - kept_output);
}

ProbeResult Probe::run(const Environment& variables, Duration timeout, const std::function<bool()>& give_way) {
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
      result = {End::failed, "the probe timed out after " + format_duration(timeout)};
    } else if (give_way()) {
      result.end = End::gave_way;
    }
  }
  kill(-pid(), SIGKILL);  // not yet reaped, so the number is still its own
  result.still_running = poll(entries.data(), 1, time_to_die_ms) <= 0;
  if (result.still_running) {
    result = {End::failed, fmt::format("the probe hung, and cannot be killed (pid {})", pid()), true};
  } else if (const int status = wait_for(pid()); status != 0 && result.end == End::passed) {
    result = {End::failed, "the probe failed with " + describe_status(status)};
  }
  read_output();
  if (result.end == End::failed && !trim(tail_).empty()) result.text += fmt::format("\n{}", trim(tail_));
  return result;
}

}  // namespace gpuslot
