#include "service/rights.hpp"

#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t longest_text = 8192;
constexpr std::size_t most_items = 1024;
constexpr std::size_t most_notes = 32;
constexpr Duration longest_time = std::chrono::hours(24 * 366);
constexpr std::uint64_t largest_share = std::uint64_t{1} << 52;

void require_form(bool holds, const char* what) {
  if (!holds) throw Error(fmt::format("the request is malformed: {}", what), Exit::usage);
}

/// Throws unless the id is 32 hexadecimal digits. The service's own ids have other letters too, so no caller can choose
/// one of them.
void require_callers_id(const std::string& id) { require_form(id.size() == 32 && is_hex(id), "its id"); }

void require_form(const request::Ask& ask) {
  require_callers_id(ask.id);
  require_form(ask.kind >= HolderKind::container && ask.kind <= HolderKind::probe, "its kind");
  require_form(ask.kind == HolderKind::job || !(ask.is_run || ask.only_watches || ask.standby), "it is no job");
  require_form(!(ask.is_run && ask.standby), "it is no worker");
  require_form(ask.is_run || (!ask.may_requeue && ask.follows.empty()), "only `run` can be queued again");
  if (!ask.follows.empty()) require_callers_id(ask.follows);
  require_form(ask.container.size() <= most_items && is_made_of(ask.container, "_+-."), "its container's id");
  // A name that is cut short in the middle of a character grows a little as JSON.
  require_form(std::max(ask.name.size(), ask.program.size()) <= 3 * longest_name, "its name is too long");
  require_form(ask.in_use.size() <= most_items, "too many GPUs");
  require_form(
      !ask.allocation || (ask.allocation->gpus.size() <= most_items &&
                          ask.allocation->scheduler.size() + ask.allocation->sharing_job.size() <= longest_name),
      "its allocation");
  require_form(ask.fault_code.value_or(1) >= 1 && ask.fault_code.value_or(1) <= 255, "its fault code");
  require_form(!ask.selectors || (ask.selectors >= Selectors::all && ask.selectors <= Selectors::automatic),
               "its selectors");
  require_form(ask.vram == 0 || (ask.kind == HolderKind::job && !ask.exclusive && ask.vram <= largest_share),
               "its share");
  require_form(ask.after.empty() || (ask.is_run && ask.after.size() <= most_predecessors), "too many jobs to wait for");
  for (const Predecessor& job : ask.after)
    require_form(job.id.size() >= shortest_id && job.id.size() <= lasting_id_length && is_hex(job.id),
                 "a job to wait for");
  for (const auto& time : {ask.wait, ask.time_limit, ask.idle_limit})
    require_form(time <= longest_time, "a time is too long");
}

/// A visitor with one overload for each type of request. Each throws if the request is malformed or not the peer's to
/// make.
class RightsCheck {
 public:
  RightsCheck(const Peer& peer, const Core& core) : peer_(peer), core_(core) {}

  void operator()(const request::Ask& ask) const {
    require_form(ask);
    require_form(!ask.requests.empty(), "it asks for nothing");
    require_form(ask.kind != HolderKind::container || !ask.container.empty(), "its container has no id");
    require_own(ask.id, false);
  }

  // Take, PutOff and Present name no id. They are about the request that was made on the same connection.
  void operator()(const request::Take& take) const {
    require_form(take.fence >= FenceWish::usual && take.fence <= FenceWish::by_scheduler, "its fence");
    require_form(take.kept_nodes.size() <= most_items, "too many nodes");
  }
  void operator()(const request::PutOff& put_off) const {
    require_form(put_off.why.size() <= longest_text, "its reason");
  }
  void operator()(const request::Present& /*present*/) const {}

  void operator()(const request::Begin& begin) const {
    require_form(begin.notes.size() <= most_notes, "too many notes");
    require_own(begin.id, false);
  }

  void operator()(const request::GiveUp& give_up) const {
    require_form(give_up.asked);
    require_form(give_up.why.size() <= 2 * longest_text && give_up.signal >= 0 && give_up.signal < 128, "its reason");
    require_form(contains(std::array{Exit::failed, Exit::usage, Exit::never, Exit::timed_out, Exit::not_executable,
                                     Exit::not_found},
                          give_up.code),
                 "its exit code");
    require_own(give_up.asked.id, false);
  }

  void operator()(const request::Attach& attach) const {
    require_own(attach.id, false);
    const Lease* lease = core_.lease(attach.id);
    if (lease != nullptr && lease->holder.processes.caller != peer_.process)
      throw Error("only its own `run` can do that");
  }

  void operator()(const request::Finish& finish) const {
    require_form(finish.exit_code.value_or(0) >= 0 && finish.exit_code.value_or(0) <= 255, "its exit code");
    require_own(finish.id, true);
    const Lease* lease = core_.lease(finish.id);
    if (lease == nullptr || lease->is_acquired() || lease->holder.processes.caller == peer_.process) return;
    throw Error(fmt::format("the lease of {} ends with its processes", lease->describe()));
  }

  void operator()(const request::AwaitContainer& await) const { require_own(await.starting_lease, true); }

  // Anyone can read the leases.
  void operator()(const request::FindJobs& /*find*/) const {}

  void operator()(const request::Examine& examine) const {
    if (core_.lease(examine.id) == nullptr) throw Error("you hold no such lease", Exit::never);
    require_own(examine.id, true);
  }

  void operator()(const request::CheckSlot& check_slot) const {
    const auto& slots = core_.inventory().slots;
    const auto slot = std::ranges::find(slots, check_slot.slot, &Slot::name);
    if (slot == slots.end() || !slot->admits(peer_.uid))
      throw Error(fmt::format("'{:.64}' is no slot that you may use. See: gpuslot list", check_slot.slot), Exit::never);
  }

  void operator()(const request::Hold& hold) const {
    if (peer_.uid != 0) throw Error("only root can do this");
    require_callers_id(hold.id);
    require_own(hold.id, false);
  }

  void operator()(const request::Cancel& cancel) const {
    require_form(cancel.reason.size() <= longest_name, "its reason is too long");
    for (const auto& id : cancel.ids) require_own(id, true);
  }

  void operator()(const request::Change& change) const {
    require_form(change.time_limit <= longest_time && change.time_limit != Duration(0), "its time limit");
    require_callers_id(change.id);
    require_own(change.id, true);
  }

  // The process is signalled with the peer's own rights.
  void operator()(const request::CancelForeign& /*cancel*/) const {}
  void operator()(const request::Sync& /*sync*/) const {}

  // StepOut moves only the peer's own process, and only out of the peer's own jobs.
  void operator()(const request::StepOut& /*step_out*/) const {}

  void operator()(const request::Reclaim& /*reclaim*/) const {
    if (peer_.uid != 0) throw Error("only root can do this");
  }

 private:
  /// Throws if another user has a lease or a waiter with this id. With `or_root`, root passes too.
  void require_own(const std::string& id, bool or_root) const {
    const Lease* lease = core_.lease(id);
    const LeaseRequest* waiter = core_.waiter(id);
    for (const Holder* holder :
         {lease != nullptr ? &lease->holder : nullptr, waiter != nullptr ? &waiter->holder : nullptr}) {
      if (holder == nullptr || holder->uid == peer_.uid || (or_root && peer_.uid == 0)) continue;
      throw Error(fmt::format("{} belongs to {}", holder->describe(id), user_mark(holder->uid)));
    }
  }

  const Peer& peer_;
  const Core& core_;
};

}  // namespace

void require_right(const Peer& peer, const Request& request, const Core& core) {
  std::visit(RightsCheck(peer, core), request);
}

LeaseRequest lease_request_of(const Peer& peer, const request::Ask& ask, Duration now) {
  // A probe has no limits, is not logged, and may have unhealthy GPUs. So a member's probe is treated as an exclusive
  // job.
  const bool is_probe = ask.kind == HolderKind::probe && peer.uid == 0;
  const bool stands_for_probe = ask.kind == HolderKind::probe && !is_probe;
  LeaseRequest request{.id = ask.id, .asker = peer.process, .arrival = now};
  request.holder = {stands_for_probe ? HolderKind::job : ask.kind, peer.uid, ask.name, ask.container};
  request.holder.program = ask.program;
  request.holder.words = ask.words;
  request.needs = {.requests = ask.requests,
                   .allocation = ask.allocation,
                   .for_probe = is_probe,
                   .even_offline = is_probe && ask.even_offline,
                   .min_vram = ask.min_vram,
                   .vram = ask.vram};
  if (ask.wait) request.deadline = now + *ask.wait;
  request.time_limit = ask.time_limit;
  request.idle_limit = ask.idle_limit;
  request.exclusive = ask.exclusive || stands_for_probe;
  request.standby = ask.standby;
  request.selectors = ask.selectors;
  request.fault_code = ask.fault_code;
  request.may_requeue = ask.may_requeue;
  request.follows = ask.follows;
  request.in_use = ask.in_use;
  request.only_watches = ask.only_watches;
  request.wants_news = ask.wants_news;
  request.is_detached = ask.is_detached;
  request.after = ask.after;
  if (ask.goes_first) request.first_by = peer.uid;
  return request;
}

}  // namespace gpuslot
