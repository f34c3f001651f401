#include "hooks/podman.hpp"

#include <sys/socket.h>

#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// conmon is the runtime's parent.
pid_t monitor() { return parent_pid(getppid()).value_or(0); }

}  // namespace

std::string container_name() {
  const Strings words = command_line(monitor());
  if (words.empty() || name_of(words[0]) != "conmon") return "";
  return option_value(words, {"-n"}).substr(0, 256);
}

pid_t podman_behind_monitor() {
  // podman made the socket on which conmon reports the start.
  const auto number = parse_number<int>(variable_of(monitor(), "_OCI_SYNCPIPE"));
  const Fd socket = number ? descriptor_of(monitor(), *number) : Fd();
  ucred maker{};
  socklen_t size = sizeof maker;
  return socket && getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &maker, &size) == 0 ? maker.pid : 0;
}

Interruptions PodmanWatch::start(pid_t podman, bool container_has_terminal) {
  if (podman == 0) return {};
  Interruptions interruptions{{identify(podman)}};
  Fd input = container_has_terminal ? descriptor_of(podman, STDIN_FILENO) : Fd();
  // A terminal that is not raw is not attached, as with --detach, and the container may well outlive it.
  if (!input || tcgetattr(input.get(), &raw_) < 0 || (raw_.c_lflag & ISIG) != 0) return interruptions;
  termios with_interrupt = raw_;
  with_interrupt.c_lflag |= ISIG;
  with_interrupt.c_cc[VQUIT] = with_interrupt.c_cc[VSUSP] = _POSIX_VDISABLE;
  tcsetattr(input.get(), TCSANOW, &with_interrupt);
  terminal_ = std::move(input);
  interruptions.descriptors = {terminal_.get()};
  return interruptions;
}

void PodmanWatch::stop() {
  termios now{};
  // If podman has ended, the terminal is no longer raw, and belongs to the shell again.
  if (terminal_ && tcgetattr(terminal_.get(), &now) == 0 && now.c_lflag == (raw_.c_lflag | ISIG)) {
    tcsetattr(terminal_.get(), TCSANOW, &raw_);
  }
  terminal_ = Fd();
}

}  // namespace gpuslot
