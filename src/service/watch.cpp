// The service's watch on the cards: their work, their faults and the way back, foreign use, and telling the operator.
#include <sys/sysmacros.h>

#include "faults/notices.hpp"
#include "faults/slot_probe.hpp"
#include "hardware/vendor.hpp"
#include "leases/foreign_spells.hpp"
#include "service/service.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long a card that has hung a worker is left alone. Each new try may leave another process stuck.
constexpr Duration time_to_shun = std::chrono::minutes(5);
/// Only one patrol in this many asks the vendors' libraries, which are slow to start.
constexpr unsigned patrols_for_each_with_libraries = 6;
/// The timeout for recovering one GPU. It leaves room for the five minutes that the recovery command may take.
constexpr Duration time_for_a_recovery = std::chrono::minutes(10);
constexpr Lane hosts_slow_lane{Lane::Kind::slow};

void ignore_result(bool /*is_done*/) {}

Workers::OnFailure log_failure_to(const char* what) {
  return [what](const Error& error) { note_failure(what, error); };
}

}  // namespace

void Service::carry_out(const action::Measure& measure) {
  const std::string id = measure.lease.id;
  if (!watches_.contains(id)) return;  // the lease has ended in the same round
  const auto measured = [this, id](const task::Measurement& now) {
    if (watches_.contains(id)) watches_.at(id).signs = now.signs;
    core().measured(id, now.reading);
  };
  const LeaseWatch& watch = watches_.at(id);
  const bool skips_cards = uptime() < watch.skips_cards_until;
  const auto failed = [this, id, measured, skips_cards, who = measure.lease.describe()](const Error& error) {
    note_failure("read the use of the GPUs of " + who, error);
    const bool hangs = error.code() == Exit::timed_out;
    if (hangs && watches_.contains(id)) watches_.at(id).skips_cards_until = uptime() + time_to_shun;
    task::Measurement now;
    now.reading = {.obstacle = hangs ? "its driver does not answer" : error.what(),
                   .least_pause = hangs && skips_cards ? time_to_shun : Duration(0)};
    now.signs = {{now.reading.obstacle}};
    measured(now);
  };
  const Inventory& inventory = core_.inventory();
  const Duration timeout = time_to_read_work(inventory, held_gpus(inventory, measure.lease)) +
                           (measure.lease.share ? time_for_libraries(inventory.gpus) : Duration(0));
  workers_.run<task::measure>({Lane::Kind::watch}, timeout, task::Measurement{measure.lease, watch.signs, skips_cards},
                              measured, failed);
}

void Service::carry_out(const action::Patrol& /*patrol*/) {
  if (is_patrolling_) return;
  is_patrolling_ = true;
  const auto search = patrols_ % patrols_for_each_with_libraries == 0 ? task::Search::libraries : task::Search::drivers;
  ++patrols_;
  workers_.run<task::patrol>(
      {Lane::Kind::watch}, time_for_a_step + time_for_libraries(core_.inventory().gpus), search,
      [this](bool /*is_done*/) { is_patrolling_ = false; },
      [this](const Error& error) {
        note_failure("look for foreign use", error);
        is_patrolling_ = false;
      });
}

// This task runs in the picks' lane, since a dead card may hang the workers of the watch lane.
void Service::carry_out(const action::WatchCards& /*watch*/) {
  if (host_error_ || uptime() < next_card_watch_) {
    core().watched(std::nullopt);
    return;
  }
  workers_.run<task::watch_cards>(
      {}, time_for_a_step, stuck_cards(), [this](const std::vector<CardFault>& faults) { core().watched(faults); },
      [this](const Error& error) {
        note_failure("watch the leased cards", error);
        if (error.code() == Exit::timed_out) next_card_watch_ = uptime() + time_to_shun;
        core().watched(std::nullopt);
      });
}

void Service::carry_out(const action::Recover& recover) {
  const Inventory& inventory = core_.inventory();
  const Duration timeout =
      time_for_a_recovery * std::ssize(recover.gpus) + time_for_verdict(inventory, inventory.gpus.size());
  workers_.run<task::recover>(hosts_slow_lane, timeout, recover.gpus, ignore_result, log_failure_to("recover a card"));
}

void Service::carry_out(const action::Recheck& recheck) {
  workers_.run<task::recheck>(
      hosts_slow_lane, time_for_verdict(core_.inventory(), recheck.gpus.size()), recheck.gpus,
      [this](bool /*is_done*/) { core().rechecked(); },
      [this](const Error& error) {
        note_failure("find out whether an outage is over", error);
        core().rechecked();
      });
}

// A worker reads the records. The loop only learns that there are some.
void Service::follow_kernel_log() {
  kernel_log_ = Fd(open(kernel_log_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  // In a container the kernel's log may be missing, or be some other file. The cards are then still watched every few
  // seconds.
  if (!kernel_log_ || stat_of(kernel_log_).st_rdev != makedev(1, 11)) return;
  const auto skip_records = [this] { lseek(kernel_log_.get(), 0, SEEK_END); };
  skip_records();
  kernel_records_ = loop_.when_readable(kernel_log_, [this, skip_records] {
    skip_records();
    core().kernel_has_news();
  });
}

void Service::note_stuck_card() {
  const auto gpu = static_cast<std::size_t>(task::gpu_being_checked());
  const Inventory& inventory = core_.inventory();
  if (gpu < inventory.gpus.size()) stuck_cards_.push_back({inventory.gpus[gpu].id.card(), uptime() + time_to_shun});
  std::vector<GpuId> failing = failing_gpus_;
  for (const std::size_t each : inventory.find(stuck_cards())) add_once(failing, inventory.gpus[each].id);
  note_failing_cards(std::move(failing));
}

std::vector<GpuId> Service::stuck_cards() {
  std::erase_if(stuck_cards_, [](const StuckCard& each) { return uptime() >= each.until; });
  return mapped(stuck_cards_, std::mem_fn(&StuckCard::card));
}

// Whoever sets or lifts a mark logs the change. A card that fails the quick checks has no mark, and a pick may be the
// first to see the failure, so it is logged here.
void Service::note_failing_cards(std::vector<GpuId> failing) {
  if (failing == failing_gpus_) return;
  failing_gpus_ = std::move(failing);
  workers_.run<task::log_cards>({}, time_for_a_step, stuck_cards(), ignore_result,
                                log_failure_to("log a card's fault"));
}

void Service::follow_foreign_users() {
  const FileVersion version = version_of(paths::foreign_use);
  if (foreign_use_version_ == version) return;
  foreign_use_version_ = version;
  const auto log_ends = [this](bool is_just_now) {
    workers_.run<task::end_foreign_spells>({}, time_for_a_step, is_just_now, ignore_result,
                                           log_failure_to("log the end of foreign use"));
  };
  auto earlier = std::exchange(foreign_users_, {});
  bool has_one_ended_unseen = false;
  for (const ForeignSpell& spell : read_foreign_spells()) {
    const pid_t pid = spell.user.process.pid;
    // A process that is watched already keeps its map node, to which its watcher's callback refers.
    const bool is_watched_already = foreign_users_.insert(earlier.extract(pid)).inserted;
    if (is_watched_already) continue;
    Liveness liveness = check_liveness(spell.user.process);
    has_one_ended_unseen = has_one_ended_unseen || !liveness.alive;
    if (!liveness.alive || !liveness.pidfd) continue;
    foreign_users_[pid] = {std::move(liveness.pidfd)};
    WatchedProcess& watched = foreign_users_.at(pid);
    watched.watcher = loop_.when_readable(watched.pidfd, [&watched, log_ends] {
      watched.watcher = {};
      log_ends(true);
    });
  }
  if (has_one_ended_unseen) log_ends(false);
}

// Notices are delivered one at a time, so that the operator hears of a slot's return after its fault. A notice is
// removed only after delivery, so a service that is killed just then repeats it, and loses none.
void Service::deliver_notices() {
  const std::string notice = is_notifying_ ? "" : next_notice();
  if (notice.empty()) return;
  is_notifying_ = true;
  const auto done = [this, notice](bool /*has_worked*/) {
    is_notifying_ = false;
    check(unlink(notice.c_str()), "remove", notice);
    deliver_notices();
  };
  workers_.run<task::notify>(hosts_slow_lane, core_.inventory().settings.health.timeout + 2 * time_for_a_step, notice,
                             done, [done](const Error& error) {
                               note_failure("notify the operator", error);
                               done(false);
                             });
}

}  // namespace gpuslot
