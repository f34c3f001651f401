// The service: one event loop round the core. It turns requests and the kernel's news into the core's events, and
// carries out the core's actions. It never waits for a client, a driver, a disk or the name service.
#pragma once

#include <set>

#include "client/protocol.hpp"
#include "inventory/store.hpp"
#include "service/adoption.hpp"
#include "service/pace.hpp"
#include "service/rights.hpp"
#include "service/scribe.hpp"
#include "service/startup.hpp"
#include "service/store.hpp"
#include "service/tasks.hpp"
#include "service/workers.hpp"

namespace gpuslot {

/// The limit on a user's loose connections, which are those that belong to no waiter and no lease. Past the limit, the
/// service closes the oldest, whose client then connects again.
constexpr std::size_t most_loose_connections = 256;
/// The limit on the probes and searches that one user may have under way.
constexpr std::size_t most_inquiries = 128;

/// The timeout for a worker's task that only looks at processes and files.
constexpr Duration time_for_a_step = std::chrono::seconds(30);

class Service {
 public:
  explicit Service(bool is_on_demand);

  enum class Ending : std::uint8_t { for_good, to_start_again };
  /// Runs the event loop until the service is told to stop. Unless a person started the service, it also returns after
  /// a minute with nothing to do, or to get free of a conmon.
  Ending run();

 private:
  using CallerId = std::uint64_t;

  /// One client's connection.
  struct Caller {
    CallerId number = 0;
    Fd socket;
    Watcher watcher;
    Peer peer;
    /// The id of the waiter or the lease that the client has asked for, or "" while the connection is loose.
    std::string subject;
    std::string awaited;       ///< the id of the lease whose end the client waits for
    bool is_detached = false;  ///< the job is detached, and has yet to be logged as queued
    bool is_pinged = false;
  };

  /// A process whose end is an event.
  struct WatchedProcess {
    Fd pidfd;
    Watcher watcher;
  };

  /// What the service keeps for each lease, apart from the core's state.
  struct LeaseWatch {
    WatchedProcess main;
    WatchedProcess caller;
    WatchedProcess supervisor;
    HolderWork signs{{"it has not been read yet"}};
    Duration skips_cards_until{};  ///< set when reading the lease's cards has hung a worker
    bool is_confining = false;
  };

  /// The aftermath of a job whose `run` was not connected when the job ended. It is kept until `run` asks, or for a
  /// minute.
  struct UntoldEnd {
    uid_t user;
    Aftermath aftermath;
    Duration time;
  };

  /// The cgroup of a scheduler's job, which the scheduler cannot remove while a cgroup of gpuslot's is below it.
  struct BlockedCgroup {
    std::string path;
    ProcessId supervisor;
    Duration until;
  };

  /// A card whose quick checks have hung a worker.
  struct StuckCard {
    GpuId card;
    Duration until;
  };

  // service.cpp
  Core& core();
  Memory recall();
  void settle();
  void tidy_up();
  [[nodiscard]] std::optional<Duration> next_time() const;
  void watch_run_folder();
  void refresh_host();
  void restore_files();
  void watch_processes(const Lease& lease, bool is_recalled);
  [[nodiscard]] bool has_work() const;

  // connections.cpp
  void accept_caller();
  void read_from(CallerId number);
  void disconnect(CallerId number, bool has_left);
  void bind(Caller& caller, const std::string& id);
  void unbind(const std::string& id);
  Caller* caller_for(const std::string& id);
  void send(CallerId number, const Reply& reply);
  void send_to(const std::string& id, const Reply& reply);

  // grants.cpp
  void handle(Caller& caller, const request::Ask& ask, Fd process);
  void handle(Caller& caller, const request::Take& take, Fd process);
  void handle(Caller& caller, const request::PutOff& put_off, Fd process);
  void handle(Caller& caller, const request::Present& present, Fd process);
  void handle(Caller& caller, const request::Begin& begin, Fd process);
  void handle(Caller& caller, const request::GiveUp& give_up, Fd process);
  void handle(Caller& caller, const request::Hold& hold, Fd process);
  bool resume_request(Caller& caller, const request::Ask& ask);
  void name_processes(LeaseRequest& request, const request::Ask& ask, Fd process);
  void choose_isolation(Lease& lease, const request::Take& take);
  void confine(const std::string& id, const request::Take& take);
  void raise_fence(const std::string& id, const request::Take& take);
  void clean_and_hand_over(const std::string& id, const reply::Taken& taken);
  void fail_to_confine(const std::string& id, const Error& error);
  void update(const Lease& lease);
  void log_queued(const std::string& id, const LeaseRequest& request);
  [[nodiscard]] reply::Offer offer_reply(const action::Offer& offer) const;

  // requests.cpp
  void handle(Caller& caller, const request::Attach& attach, Fd process);
  void handle(Caller& caller, const request::Finish& finish, Fd process);
  void handle(Caller& caller, const request::AwaitContainer& await, Fd process);
  void handle(Caller& caller, const request::FindJobs& find, Fd process);
  void handle(Caller& caller, const request::Examine& examine, Fd process);
  void handle(Caller& caller, const request::CheckSlot& check_slot, Fd process);
  void handle(Caller& caller, const request::Cancel& cancel, Fd process);
  void handle(Caller& caller, const request::Change& change, Fd process);
  void handle(Caller& caller, const request::CancelForeign& cancel, Fd process);
  void handle(Caller& caller, const request::Sync& sync, Fd process);
  void handle(Caller& caller, const request::StepOut& step_out, Fd process);
  void handle(Caller& caller, const request::Reclaim& reclaim, Fd process);
  void cancel_waiter(const LeaseRequest& waiter, const std::string& why);
  void send_away(const LeaseRequest& waiter, EventType event_type, const std::string& why, bool signals);
  void lose_waiter(const std::string& id, const std::string& why, int signal);
  Lane lane_for_inquiry(const Caller& caller) const;
  Workers::OnFailure pass_failure_to(const Caller& caller);

  // actions.cpp
  void carry_out(const action::Observe& observe);
  void carry_out(const action::Offer& offer);
  void carry_out(const action::Satisfy& satisfy);
  void carry_out(const action::KeepPlace& keep);
  void carry_out(const action::ForgetPlace& forget);
  void carry_out(const action::Announce& announce);
  void carry_out(const action::Reject& reject);
  void carry_out(const action::CheckWaiter& check_waiter);
  void carry_out(const action::Store& store);
  void carry_out(const action::LogStart& start);
  void carry_out(const action::LogTermination& termination);
  void carry_out(const action::Warn& warning);
  void carry_out(const action::FindExit& find);
  void carry_out(const action::Inspect& inspect);
  void carry_out(const action::Signal& signal);
  void carry_out(const action::CloseFence& close);
  void carry_out(const action::Judge& judge);
  void carry_out(const action::TellEnd& end);
  void carry_out(const action::Release& release);
  void carry_out(const action::FindEndings& find);
  void carry_out(const action::Dismiss& dismiss);
  void set_up_again();
  Workers::OnFailure fail_step(const Lease& lease, const char* what);

  // watch.cpp
  void carry_out(const action::Measure& measure);
  void carry_out(const action::Patrol& patrol);
  void carry_out(const action::WatchCards& watch);
  void carry_out(const action::Recover& recover);
  void carry_out(const action::Recheck& recheck);
  void follow_kernel_log();
  void note_stuck_card();
  std::vector<GpuId> stuck_cards();
  void note_failing_cards(std::vector<GpuId> failing);
  void follow_foreign_users();
  void deliver_notices();

  Post post_;
  EventLoop loop_;
  Store store_;
  Scribe scribe_{loop_};
  Workers workers_{loop_};

  /// The versions of the files with the inventory, the marks and the drained GPUs, as last passed to the core.
  std::array<FileVersion, 3> host_versions_{};
  std::optional<Error> host_error_;  ///< set while the inventory cannot be read
  Strings damaged_;                  ///< the lease files that could not be read at the start
  Core core_;

  Watcher listening_;
  std::vector<Watcher> signals_;
  Fd inotify_;
  Watcher run_folder_;
  Fd kernel_log_;
  Watcher kernel_records_;

  std::map<CallerId, Caller> callers_;
  std::map<std::string, CallerId> bound_;  ///< keyed by Caller::subject
  std::map<uid_t, std::set<CallerId>> loose_;
  CallerId last_caller_ = 0;
  std::set<std::string> absent_;  ///< the waiters with no connection, whose end sends no event

  std::map<std::string, LeaseWatch> watches_;
  std::map<std::string, UntoldEnd> untold_;
  std::vector<BlockedCgroup> blocked_cgroups_;
  Pace pace_;
  std::vector<StuckCard> stuck_cards_;
  std::vector<GpuId> failing_gpus_;  ///< the GPUs that failed the quick checks when the log was last updated
  std::map<pid_t, WatchedProcess> foreign_users_;
  FileVersion foreign_use_version_{};
  Duration next_card_watch_{};  ///< delays the next watch on the cards after a watch has hung a worker
  bool is_notifying_ = false;
  std::vector<GpuId> being_cleaned_;  ///< the cards whose local memory is being cleared
  std::vector<std::function<void()>> after_cleaning_;
  unsigned patrols_ = 0;
  bool is_patrolling_ = false;
  bool is_setting_up_ = false;
  Duration last_setup_{};

  Duration next_tidying_{};
  Duration last_work_;
  bool is_leaving_ = false;
  Adoption adoption_{post_.starter() == Starter::caller};
};

}  // namespace gpuslot
