// A container's request, and what the hooks can learn of the podman command that it comes from.
#pragma once

#include <termios.h>

#include <functional>

#include "client/acquire.hpp"
#include "hooks/autopkgtest.hpp"
#include "hooks/oci.hpp"

namespace gpuslot {

/// Returns the name that podman gave the container, from conmon's arguments, or "" under other engines. Works only in
/// prestart.
std::string container_name();

/// Makes podman's standard error this process's own, where the kernel allows it. podman discards what a precreate hook
/// prints, and crun discards what any hook prints.
void use_stderr_of(pid_t podman);

/// Returns the pid of the podman that is starting the container, or 0 under other engines. prestart needs this because
/// it is not a descendant of podman.
pid_t podman_behind_conmon();

/// Ties a container's wait to the podman command that started it, and to that command's terminal.
class PodmanWatch {
 public:
  PodmanWatch() = default;
  PodmanWatch(const PodmanWatch&) = delete;
  PodmanWatch& operator=(const PodmanWatch&) = delete;
  ~PodmanWatch();

  Interruptions start(pid_t podman, bool container_has_terminal);
  /// Throws if Ctrl-C was typed, or the terminal has closed.
  void check_terminal() const;

 private:
  Fd terminal_;
  termios raw_{};
  Fd events_;
  int typed_before_ = 0;
};

/// A container's request to the service, with what else bears on its wait.
struct ContainerRequest {
  request::Ask ask;
  pid_t process = 0;                     ///< the container's first process, or its engine until that exists
  std::optional<Duration> longest_wait;  ///< the longest wait that the engine allows at this stage
  pid_t podman = 0;                      ///< podman's pid, or 0 under other engines
  std::optional<Testbed> testbed;
  /// Called before any wait. It may throw, since a container that cannot start is better refused before the wait than
  /// after it.
  std::function<void()> before_waiting;
  /// Checks an offer, and says how the container is to be fenced.
  std::function<void(const Acquired& offered, request::Take& take)> before_taking;
};

/// Takes a lease for a container, finding its job and its allocation from the hook's ancestors. A container waits as
/// long as the setting `wait` says. A testbed waits as long as it can, because autopkgtest sets no limit and would
/// count a refusal as a lost job.
Acquired acquire_for_container(Connection& service, StoredInventory stored, const ContainerConfig& config,
                               const ContainerRequest& container);

}  // namespace gpuslot
