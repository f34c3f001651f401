#include "hooks/podman.hpp"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Returns the pid of conmon, which is the parent of the runtime that has started this hook.
pid_t conmon() { return parent_pid(getppid()).value_or(0); }

/// Returns the terminal mode in which a waiting hook can notice Ctrl-C. `podman run -it` makes its terminal raw before
/// the hooks run, and reads it only after them. If Ctrl-C sent its signal, podman could die and leave the terminal raw.
/// So Ctrl-C becomes the only character that ends a line, and the hook sees it as input becoming ready. All other input
/// stays in the terminal for the container, whose own terminal turns the carriage returns back into newlines.
termios with_interrupt_as_end_of_line(termios mode) {
  mode.c_lflag |= ICANON;
  mode.c_iflag |= INLCR;
  mode.c_cc[VEOL] = mode.c_cc[VINTR];
  for (const int key : {VEOF, VERASE, VKILL}) mode.c_cc[key] = _POSIX_VDISABLE;
  return mode;
}

}  // namespace

std::string container_name() {
  const Strings words = command_line(conmon());
  if (words.empty() || basename(words[0]) != "conmon") return "";
  return option_value(words, {"-n"}).substr(0, 256);
}

void use_stderr_of(pid_t podman) {
  const Fd theirs = descriptor_of(podman, STDERR_FILENO);
  if (theirs) dup2(theirs.get(), STDERR_FILENO);
  std::signal(SIGPIPE, SIG_IGN);
}

pid_t podman_behind_conmon() {
  // podman made the socket on which conmon reports the start.
  const auto number = parse_number<int>(variable_of(conmon(), "_OCI_SYNCPIPE"));
  const Fd socket = number ? descriptor_of(conmon(), *number) : Fd();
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
  terminal_ = std::move(input);
  const termios waiting = with_interrupt_as_end_of_line(raw_);
  check(tcsetattr(terminal_.get(), TCSANOW, &waiting), "set up the terminal");
  // What was typed until now counts as a line too, and stays unread. So the terminal may be readable already, and only
  // an edge-triggered event shows a new line.
  check(ioctl(terminal_.get(), FIONREAD, &typed_before_), "look at the terminal");
  events_ = Fd(check(epoll_create1(EPOLL_CLOEXEC), "epoll_create"));
  epoll_event edges{.events = EPOLLIN | EPOLLET};
  check(epoll_ctl(events_.get(), EPOLL_CTL_ADD, terminal_.get(), &edges), "watch the terminal");
  interruptions.descriptors = {events_.get()};
  return interruptions;
}

void PodmanWatch::check_terminal() const {
  if (!events_) return;
  epoll_event edge{};
  epoll_wait(events_.get(), &edge, 1, 0);
  int typed = 0;
  if ((edge.events & EPOLLHUP) != 0 || ioctl(terminal_.get(), FIONREAD, &typed) < 0) {
    throw Error("its terminal closed while it waited for a GPU");
  }
  if (typed <= typed_before_) return;
  tcflush(terminal_.get(), TCIFLUSH);
  throw Error("Ctrl-C was typed while it waited for a GPU");
}

PodmanWatch::~PodmanWatch() {
  termios now{};
  // If podman has ended, the terminal may be the shell's again.
  if (terminal_ && tcgetattr(terminal_.get(), &now) == 0 && now.c_lflag == (raw_.c_lflag | ICANON)) {
    tcsetattr(terminal_.get(), TCSANOW, &raw_);
  }
}

Acquired acquire_for_container(Connection& service, StoredInventory stored, const ContainerConfig& config,
                               const ContainerRequest& container) {
  request::Ask ask = container.ask;
  ask.wait = container.longest_wait;
  if (!container.testbed) ask.wait = std::min(stored.inventory.settings.wait, ask.wait.value_or(Duration::max()));
  ask.program = config.program.substr(0, longest_name);
  ask.named_job = config.job.substr(0, longest_name);
  PodmanWatch podman;
  FrontEnd front_end{.process = container.process, .ancestors = lineage(getppid())};
  front_end.before_taking = [&](const Acquired& offered, request::Take& take) {
    take.is_testbed = container.testbed.has_value();
    if (container.before_taking) container.before_taking(offered, take);
    return 0;
  };
  front_end.before_waiting = [&] {
    if (container.before_waiting) container.before_waiting();
    Interruptions interruptions = podman.start(container.podman, config.has_terminal);
    if (container.testbed) std::ranges::copy(container.testbed->processes, std::back_inserter(interruptions.processes));
    return interruptions;
  };
  front_end.after_input = [&] { podman.check_terminal(); };
  return acquire(service, std::move(stored), std::move(ask), front_end);
}

}  // namespace gpuslot
