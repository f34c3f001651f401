// gpuslot-witness: reports each signal that it gets. `gpuslot run` starts it, as jobs/witness.hpp describes.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "jobs/witness.hpp"

int main() {
  using gpuslot::WitnessReport;
  prctl(PR_SET_NAME, gpuslot::witness_name);
  sigset_t all;
  sigfillset(&all);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  if (signals < 0) return 1;
  const auto report = [](WitnessReport what) { return send(STDIN_FILENO, &what, sizeof what, MSG_NOSIGNAL) > 0; };
  std::array<pollfd, 3> entries{{{STDIN_FILENO, POLLIN, 0}, {STDOUT_FILENO, POLLIN, 0}, {signals, POLLIN, 0}}};
  while (poll(entries.data(), entries.size(), -1) > 0 && entries[1].revents == 0) {
    for (signalfd_siginfo info{}; read(signals, &info, sizeof info) > 0;) {
      if (!report({static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid)})) return 0;
    }
    if (entries[0].revents == 0) continue;
    char question = 0;
    if (read(STDIN_FILENO, &question, 1) <= 0) return 0;
    if (!report({0, getpid()})) return 0;
  }
  return 0;
}
