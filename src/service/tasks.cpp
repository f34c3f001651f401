#include "service/tasks.hpp"

#include <poll.h>
#include <sys/mman.h>

#include "admin/check.hpp"
#include "confine/membership.hpp"
#include "faults/cleaning.hpp"
#include "faults/examination.hpp"
#include "faults/fault_log.hpp"
#include "faults/foreign_log.hpp"
#include "faults/holder_memory.hpp"
#include "faults/notices.hpp"
#include "faults/trespass.hpp"
#include "faults/trespass_watch.hpp"
#include "inventory/store.hpp"
#include "leases/endings.hpp"
#include "leases/last_holders.hpp"
#include "leases/table.hpp"
#include "observe/card_work.hpp"
#include "observe/observe.hpp"
#include "schedulers/allocation.hpp"
#include "service/end_foreign.hpp"
#include "service/holders.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/installed.hpp"
#include "sys/lists.hpp"

namespace gpuslot::task {
namespace {

/// A pause long enough for an idle card to fall asleep. Each look at a card restarts the card's wait for sleep.
constexpr Duration time_to_fall_asleep = std::chrono::seconds(15);

const Inventory& current_inventory() {
  static StoredInventory stored;
  if (stored.version == FileVersion{} || version_of(paths::inventory) != stored.version)
    stored = load_stored_inventory();
  return stored.inventory;
}

/// Returns the foreign processes that are no obstacle to a request: the processes that the request is for, and those of
/// other jobs that its scheduler has put on the same GPUs.
std::vector<pid_t> own_work_of(const LeaseRequest& request, const Conditions& conditions) {
  const auto& allocation = request.needs.allocation;
  const Lease to_be{.id = request.id, .holder = request.holder};
  const bool has_begun = !request.in_use.empty() && !request.holder.processes.is_anothers;
  std::vector<pid_t> own;
  for (const Condition& condition : conditions) {
    for (const pid_t pid : condition.foreign_processes) {
      const bool is_cotenant =
          allocation && !allocation->sharing_job.empty() && runs_under_scheduler(allocation->scheduler, pid);
      if (is_cotenant || (has_begun && tie_between(to_be, Candidate(pid, false)) == Tie::descent)) add_once(own, pid);
    }
  }
  return own;
}

/// Returns this worker's reader of the kernel's log. The reader outlasts a task, so it has only the new records left to
/// read.
KernelLog& kernel_news() {
  static KernelLog news;
  return news;
}

IsStuck among(const std::vector<GpuId>& stuck, const Inventory& inventory) {
  return [&](std::size_t gpu) { return contains(stuck, inventory.gpus[gpu].id.card()); };
}

void wait_out(const Inquiry& inquiry) { poll(nullptr, 0, static_cast<int>(inquiry.delay.count())); }

}  // namespace

std::atomic<int>& gpu_being_checked() {
  static auto* const shared = [] {
    void* memory = mmap(nullptr, sizeof(std::atomic<int>), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fail_errno("mmap");
    return new (memory) std::atomic<int>(-1);
  }();
  return *shared;
}

HostView observe(const ObserveOrder& order) {
  const Inventory& inventory = current_inventory();
  const action::Observe& wanted = order.observe;
  const auto is_stuck = [&](std::size_t gpu) {
    gpu_being_checked() = static_cast<int>(gpu);
    return contains(order.stuck, inventory.gpus[gpu].id.card());
  };
  // If `setup` has run since the order was made, the service throws the result away.
  const Selection searched = without(wanted.searched, [&](std::size_t gpu) {
    return gpu >= inventory.gpus.size() || contains(order.stuck, inventory.gpus[gpu].id.card());
  });
  const UseSearch search{.ask_libraries = wanted.asks_libraries ? ask_linked_libraries : nullptr,
                         .may_note = true,
                         .wants_memory = wanted.asks_for_memory};
  HostView view{observe_conditions(inventory, searched, search, is_stuck)};
  gpu_being_checked() = -1;
  for (const LeaseRequest& request : wanted.with_own_work) {
    if (auto own = own_work_of(request, view.conditions); !own.empty()) view.own_work[request.id] = std::move(own);
  }
  // A process that is about to get a share of its GPU is not reported.
  const auto has_foreign_use = [](const Condition& each) { return !each.foreign_processes.empty(); };
  if (view.own_work.empty() && std::ranges::any_of(view.conditions, has_foreign_use)) {
    static TrespassWitness witness;
    witness.follow_up(inventory, view.conditions, live_leases());
  }
  return view;
}

Remains inspect(const Lease& lease) { return inspect_leftovers(current_inventory(), lease); }

Remains signal(const action::Signal& order) { return signal_holder(current_inventory(), order); }

bool tell(const action::Warn& warning) {
  tell_holder(warning.lease, warning.text);
  return true;
}

Ruling judge(const action::Judge& order) {
  const Lease& lease = order.lease;
  // The neighbours' memory is read before the probe runs, since a neighbour may free its excess meanwhile.
  std::map<std::string, std::uint64_t> memory;
  if (lease.share && order.failed) {
    attempt("read the memory of a holder's neighbours",
            [&] { memory = memory_of_sharers(current_inventory(), lease, live_leases()); });
  }
  const auto [verdict, owed] = examine_at_end(current_inventory(), lease, order.failed, kernel_news());
  if (lease.is_logged() && !lease.standby)
    attempt("note how a holder has ended", [&] { note_result(lease, order.failed && lease.result->exit_code != 0); });
  return {verdict.lines(),
          verdict.blames_host(),
          !verdict.trespassers.empty(),
          owed,
          verdict.faults.empty() ? "" : verdict.faults.front(),
          memory};
}

std::vector<PredecessorsEnd> find_predecessors_ends(const std::vector<Predecessor>& jobs) {
  std::map<uid_t, Strings> by_user;
  for (const Predecessor& job : jobs) by_user[job.uid].push_back(job.id);
  std::vector<PredecessorsEnd> ends;
  for (const auto& [uid, ids] : by_user) {
    const auto endings = find_endings(ids, uid);
    for (std::size_t index = 0; index < ids.size(); ++index) {
      const Ending ending = endings[index].value_or(Ending{1, "has gone, and the log does not say how it ended"});
      std::string failure;
      if (ending.is_cancelled) {
        failure = "was cancelled";
      } else if (ending.status != 0) {
        failure = ending.how;
      }
      // The reason is shortened, since down a long chain of jobs each reason would hold all those before it.
      ends.push_back({{ids[index], uid}, shortened(failure, longest_name), ending.is_lost});
    }
  }
  return ends;
}

Strings clean(const Lease& lease) { return clean_for_new_user(current_inventory(), lease); }

Measurement measure(const Measurement& last) {
  const Inventory& inventory = current_inventory();
  const Selection gpus = held_gpus(inventory, last.lease);
  Measurement now;
  const auto never_shows = [&](std::size_t gpu) { return !why_work_never_shows(inventory.gpus[gpu]).empty(); };
  const bool is_final = std::ranges::any_of(gpus, never_shows);
  if (!is_final || last.lease.fault) {
    now.signs = read_holder_work(inventory, last.lease, live_leases(), last.skips_cards);
    now.reading = use_between(last.signs, now.signs);
  }
  if (last.lease.share && !last.skips_cards) {
    const auto memory = memory_of_holders(inventory, {last.lease}, live_leases());
    if (!memory.empty()) now.reading.memory_used = memory.begin()->second;
  }
  now.reading.is_final = is_final;
  now.reading.obstacle = now.signs.cards.obstacle;
  now.reading.is_costly = work_takes_a_library(inventory, gpus);
  now.reading.age = uptime() - now.signs.cards.time.value_or(uptime());
  const auto may_sleep = [&](std::size_t gpu) { return may_fall_asleep(inventory.gpus[gpu]); };
  if (now.reading.kind == UseReading::Kind::idle && !last.lease.fault && std::ranges::any_of(gpus, may_sleep))
    now.reading.least_pause = time_to_fall_asleep;
  return now;
}

bool patrol(Search search) {
  const Inventory& inventory = current_inventory();
  const UseSearch quick{.ask_libraries = search == Search::libraries ? ask_linked_libraries : nullptr,
                        .depth = UseSearch::Depth::compute};
  look_for_foreign_use(inventory, inventory.offered(), search == Search::everything ? full_search() : quick);
  return true;
}

bool end_foreign_spells(bool is_just_now) {
  log_ended_foreign_use(is_just_now);
  return true;
}

std::vector<CardFault> watch_cards(const std::vector<GpuId>& stuck) {
  const Inventory& inventory = current_inventory();
  return watch_leased_cards(inventory, kernel_news(), among(stuck, inventory));
}

bool log_cards(const std::vector<GpuId>& stuck) {
  const Inventory& inventory = current_inventory();
  log_health(inventory, check_cards(inventory, among(stuck, inventory)), inventory.offered());
  return true;
}

bool recover(const std::vector<GpuId>& gpus) {
  const Inventory& inventory = current_inventory();
  recover_slots(inventory, inventory.find(gpus));
  return true;
}

bool recheck(const std::vector<GpuId>& gpus) {
  const Inventory& inventory = current_inventory();
  recheck_slots(inventory, inventory.find(gpus));
  return true;
}

bool notify(const std::string& notice) {
  deliver_notice(current_inventory(), notice);
  return true;
}

Answer examine(const Inquiry& inquiry) {
  wait_out(inquiry);
  const Examined examined = examine_holder(current_inventory(), inquiry.lease.value(), inquiry.examination);
  return {verdict_text(examined.verdict), examined.owed};
}

Answer check_slot(const Inquiry& inquiry) {
  wait_out(inquiry);
  return {verdict_text(examine_idle_slot(inquiry.slot))};
}

Answer cancel_foreign(const Inquiry& inquiry) {
  return {end_foreign_process(current_inventory(), inquiry.foreign_process, inquiry.user)};
}

// Under systemd, `setup` needs a unit of its own, since the whole host must see what it mounts.
bool set_up_again(bool through_systemd) {
  const Strings command =
      through_systemd ? Strings{"systemctl", "start", "gpuslot-setup.service"} : Strings{installed_command(), "setup"};
  if (!output_of(command)) throw Error(quote(join(command, " ")) + " has failed");
  return true;
}

}  // namespace gpuslot::task
