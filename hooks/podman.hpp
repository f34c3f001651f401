// A container's request, and what the hooks can learn of the podman command that it comes from.
#pragma once

#include <termios.h>

#include <functional>

#include "client/acquire.hpp"
#include "hooks/autopkgtest.hpp"
#include "hooks/oci.hpp"

namespace gpuslot {

/// For prestart: the name that podman gave the container, from conmon's arguments; "" under other engines.
std::string container_name();

/// podman discards what a precreate hook prints, and crun what any hook does. This takes podman's own standard error,
/// where the kernel lets us.
void use_stderr_of(pid_t podman);

/// For prestart, which is no descendant of it: the podman that is starting the container; 0 under other engines.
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
  pid_t process = 0;                     ///< the container's first, or before that its engine
  std::optional<Duration> longest_wait;  ///< what the engine allows at this stage
  pid_t podman = 0;                      ///< 0 for none
  std::optional<Testbed> testbed;
  /// May throw: a container that cannot start is better refused now than after the wait.
  std::function<void()> before_waiting;
  /// Checks an offer, and says how the container is to be fenced.
  std::function<void(const Acquired& offered, request::Take& take)> before_taking;
};

/// The hook's ancestors tell the container's job and allocation. It waits as long as `wait` says, but a testbed for as
/// long as it can: autopkgtest sets no limit, and would count a refusal as a lost job.
Acquired acquire_for_container(Connection& service, StoredInventory stored, const ContainerConfig& config,
                               const ContainerRequest& container);

}  // namespace gpuslot
