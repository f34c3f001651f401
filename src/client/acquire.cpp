#include "client/acquire.hpp"

#include <poll.h>

#include <cstring>

#include "client/fatal_signals.hpp"
#include "hardware/vendor.hpp"
#include "leases/endings.hpp"
#include "leases/file_format.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "schedulers/allocation.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long past its deadline a request waits for the service's answer, on top of the time that the vendors' libraries
/// may take.
constexpr Duration answers_grace = std::chrono::seconds(20);

/// Prints a warning only if that will not block. A terminal that Ctrl-S has stopped would block the waiter, while the
/// service still took it to be able to take its turn.
void warn_if_possible(const std::string& text) {
  if (pollfd output{STDERR_FILENO, POLLOUT, 0}; poll(&output, 1, 0) > 0) warn(text);
}

Fd pidfd_of(pid_t pid) {
  Fd pidfd = pid == 0 ? Fd() : open_pidfd(pid);
  if (pid != 0 && !pidfd) fail_errno(fmt::format("find process {}", pid));
  return pidfd;
}

/// Returns whether this value of GPUSLOT_JOB was inherited from a job. People type only the start of an id.
bool is_inherited(const std::string& job, pid_t pid) {
  if (!is_id(job)) return false;
  return !variable_of(pid, slot_variable).empty() || exists(lease_path(job)) || find_endings({job}).at(0);
}

/// One request, from its arrival to its lease.
class Negotiation {
 public:
  Negotiation(Connection& service, StoredInventory stored, request::Ask ask, const FrontEnd& front_end)
      : service_(service),
        stored_(std::move(stored)),
        ask_(std::move(ask)),
        front_end_(front_end),
        process_(pidfd_of(front_end.process)),
        grace_(answers_grace + 2 * time_for_libraries(stored_.inventory.gpus)) {
    if (ask_.wait) deadline_ = uptime() + *ask_.wait;
  }

  Acquired run() {
    service_.connect();
    send_ask();
    if (front_end_.while_asking) front_end_.while_asking();
    while (!result_) {
      await_input();
      if (const auto reply = service_.receive()) {
        std::visit([this](const auto& each) { this->handle(each); }, *reply);
      } else {
        check_interruptions();
        reconnect_if_lost();
      }
    }
    return std::move(*result_);
  }

 private:
  void send_ask() {
    request::Ask ask = ask_;
    if (deadline_ && has_asked_) ask.wait = std::max(*deadline_ - uptime(), Duration(0));
    has_asked_ = true;
    service_.send(ask, process_);
  }

  void reconnect_if_lost() {
    if (deadline_ && uptime() > *deadline_ + grace_)
      throw Error("the gpuslot service has not answered", "restart it", Exit::timed_out);
    if (service_.socket()) return;
    if (!is_queued_) {
      ++reconnections_;
      if (reconnections_ > 20) throw service_.unreachable();
      service_.connect();
    } else if (!service_.try_to_connect()) {
      // A waiter keeps its place while the service is down, until its own deadline.
      if (!deadline_ || uptime() < *deadline_) return;
      throw Error(service_.unreachable().cause(), service_.unreachable().fix(), Exit::timed_out);
    }
    send_ask();
  }

  void await_input() {
    if (is_queued_ && !signals_ && ask_.kind != HolderKind::probe && !ask_.only_watches) signals_.emplace();
    std::vector<pollfd> entries{{service_.socket().get(), POLLIN, 0}, {process_.get(), POLLIN, 0}};
    if (signals_) entries.push_back({signals_->descriptor(), POLLIN, 0});
    for (const Fd& pidfd : watched_) entries.push_back({pidfd.get(), POLLIN, 0});
    for (const int descriptor : interruptions_.descriptors) entries.push_back({descriptor, POLLIN, 0});
    std::optional<Duration> until = deadline_ ? std::optional(*deadline_ + grace_ + Duration(1)) : std::nullopt;
    if (!service_.socket()) until = uptime() + service_.pause_before_next_try();
    if (poll(entries.data(), entries.size(), poll_timeout(until)) < 0 && errno != EINTR) fail_errno("poll");
  }

  void check_interruptions() {
    if (const auto signal = signals_ ? signals_->peek() : std::nullopt) {
      const int number = static_cast<int>(signal->ssi_signo);
      const std::string why = fmt::format("it got SIG{} while it waited", sigabbrev_np(number));
      service_.send(request::GiveUp{ask_, why, Exit::failed, number});
      signals_.reset();  // unblocking the signal lets it take effect
      throw LoggedRefusal(why);
    }
    pollfd own{process_.get(), POLLIN, 0};
    if (poll(&own, 1, 0) > 0 || !std::ranges::all_of(interruptions_.processes, is_alive))
      throw Error(interruptions_.why);
    if (front_end_.after_input) front_end_.after_input();
  }

  void handle(const reply::Queued& /*queued*/) {
    ask_.gives_back = false;
    if (is_queued_) return;
    is_queued_ = true;
    if (front_end_.before_waiting) interruptions_ = front_end_.before_waiting();
    for (const ProcessId& id : interruptions_.processes) watched_.push_back(check_liveness(id).pidfd);
    check_interruptions();
    if (front_end_.queued) front_end_.queued();
  }

  static void handle(const reply::News& news) { warn_if_possible("waiting: " + with_user_names(news.text)); }

  void handle(const reply::Ping& /*ping*/) { service_.send(request::Present{}); }

  // The service has already logged the cancellation, and may also send SIGTERM.
  void handle(const reply::Cancelled& cancelled) {
    const std::string why = "the job was cancelled while it waited, " + with_user_names(cancelled.why);
    if (ask_.kind == HolderKind::job) warn_if_possible(why);
    signals_.reset();
    raise(SIGTERM);
    throw LoggedRefusal(why);
  }

  void handle(const reply::Offer& offer) {
    ask_.gives_back = false;
    if (is_queued_) check_interruptions();
    if (stored_.version != offer.inventory) stored_ = load_stored_inventory();
    if (stored_.version != offer.inventory) {
      put_off(NotNow("`setup` has changed the slots meanwhile"));
      return;
    }
    Conditions conditions(stored_.inventory.gpus.size());
    for (const reply::GpuChange& change : offer.changes)
      conditions.at(change.gpu) = {.left_its_driver = change.left_its_driver, .host_index = change.host_index};
    offered_ = {as_observed(stored_.inventory, conditions), offer.gpus, offer.lease, !offer.is_final};
    if (offer.lease.selectors) offered_.inventory.settings.selectors = *offer.lease.selectors;
    if (offer.is_final) {
      result_ = std::move(offered_);
      return;
    }
    request::Take take{.offer = offer.number};
    signals_.reset();
    try {
      const pid_t command = front_end_.before_taking ? front_end_.before_taking(offered_, take) : 0;
      service_.send(take, pidfd_of(command));
    } catch (const NotNow& error) {
      // A request that has not waited has no place to lose, and unless it is detached its caller is still there to be
      // told.
      if (!is_queued_ && !ask_.is_detached) throw;
      put_off(error);
    }
  }

  void put_off(const NotNow& error) {
    debug(fmt::format("the offer is put off: {}", error.what()));
    service_.send(request::PutOff{error.what()});
  }

  void handle(const reply::Taken& taken) {
    offered_.lease.isolation = taken.isolation;
    offered_.lease.cgroup = taken.cgroup;
    offered_.notes = taken.notes;
    for (const auto& warning : taken.warnings) warn("warning: " + warning);
    result_ = std::move(offered_);
  }

  /// Ignores all other replies, which are about a lease that this request has given back.
  template <typename Other>
  static void handle(const Other& /*other*/) {}

  Connection& service_;
  StoredInventory stored_;
  request::Ask ask_;
  const FrontEnd& front_end_;
  const Fd process_;
  const Duration grace_;
  std::optional<Duration> deadline_;
  bool has_asked_ = false;
  bool is_queued_ = false;
  int reconnections_ = 0;
  Interruptions interruptions_;
  std::vector<Fd> watched_;
  std::optional<FatalSignals> signals_;
  Acquired offered_;
  std::optional<Acquired> result_;
};

}  // namespace

request::Ask new_request(HolderKind kind, Strings requests, std::optional<Duration> wait) {
  return {.id = random_id(), .kind = kind, .requests = std::move(requests), .wait = wait};
}

Acquired acquire(Connection& service, StoredInventory stored, request::Ask ask, const FrontEnd& front_end) {
  if (!front_end.ancestors.empty()) {
    // A scheduler's prolog acquires for another pid, so our own environment is read last.
    std::vector<pid_t> pids = front_end.ancestors;
    add_once(pids, getpid());
    ask.allocation = find_allocation_in_job(pids, stored.inventory, ask.named_job);
    ask.inherited_job = variable_of(pids.front(), job_variable).substr(0, longest_name);
    ask.job_may_have_ended = is_inherited(ask.inherited_job, pids.front());
    if (ask.allocation) ask.supervisor = supervisor_of(*ask.allocation, pids);
    ask.may_join = true;
  }
  return Negotiation(service, std::move(stored), std::move(ask), front_end).run();
}

// If the service dies before it reads this message, the next service logs the start a minute later, or at the lease's
// end.
void begin_lease(Connection& service, const Acquired& held, Strings notes) {
  notes.insert(notes.begin(), held.notes.begin(), held.notes.end());
  if (held.is_new) service.send(request::Begin{held.lease.id, std::move(notes)});
}

void give_up(Connection& service, const request::Ask& ask, const std::exception& error) {
  if (dynamic_cast<const LoggedRefusal*>(&error) != nullptr) return;
  constexpr std::size_t longest_reason = 4096;
  constexpr std::size_t most_logged_requests = 64;
  request::GiveUp message{ask, std::string(error.what()).substr(0, longest_reason), exit_code_of(error)};
  message.asked.requests.resize(std::min(ask.requests.size(), most_logged_requests));
  const auto tell_service = [&] {
    if (!service.try_to_connect()) throw service.unreachable();
    service.call(message, {}, time_for_restart);
  };
  if (attempt("tell the service of the refusal", tell_service)) return;
  const Holder holder{ask.kind, host_uid(), ask.name, ask.container};
  record_without_service(
      refusal_event(holder_event(EventType::refused, ask.id, holder, message.asked.requests), error));
}

void reclaim_from_leftovers(const Inventory& inventory, const Selection& gpus) {
  const auto is_any_lingering = [&] {
    return std::ranges::any_of(
        live_leases(), [&](const Lease& each) { return each.lingers && overlap(held_gpus(inventory, each), gpus); });
  };
  if (!is_any_lingering()) return;
  const TableWatch changes;
  Connection().call(request::Reclaim{mapped(gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id; })});
  const Duration deadline = uptime() + std::chrono::seconds(5);
  while (uptime() < deadline && is_any_lingering()) changes.wait_until(deadline);
}

Lease hold_for_probe(pid_t probe, const std::string& name, const Inventory& inventory, const Selection& gpus,
                     const std::string& inside) {
  Lease lease{.id = random_id()};
  lease.held = holding_of(inventory, gpus);
  lease.holder = {.kind = HolderKind::probe, .name = name, .processes = {identify(probe), identify(getpid())}};
  Connection().call(request::Hold{lease.id, name, lease.held.gpus, inside}, pidfd_of(probe));
  return lease;
}

// If the call fails, the lease still ends when its processes do.
void end_probes_lease(const Lease& lease, bool is_stuck) {
  attempt("give back a probe's lease",
          [&] { Connection().call(request::Finish{.id = lease.id, .has_leftovers = is_stuck}); });
}

}  // namespace gpuslot
