#include "tests/simulation/service.hpp"

#include <utility>

#include "oracle.hpp"
#include "sys/lists.hpp"

namespace gpuslot::simulation {

using Leftover = Body::Leftover;

SimulatedService::SimulatedService(Host& host, Dice& dice, const Faults& faults, Outcome& outcome)
    : host_(host),
      dice_(dice),
      faults_(faults),
      outcome_(outcome),
      kill_rate_(std::array{0U, 500U, 30U}.at(dice.below(3))) {}

Inventory SimulatedService::inventory_for_core() const {
  Inventory inventory = host_.inventory;
  if (faults_.tell_inventory) faults_.tell_inventory(inventory);
  return inventory;
}

void SimulatedService::kill() {
  ++outcome_.kills;
  for (const Task& task : tasks_) outcome_.killed_during.insert(task.kind);
  tasks_.clear();
  core_.reset();
  host_.service_is_down = true;
  host_.served = stored_served_;
  for (auto& [id, body] : host_.bodies) body.has_reported = false;
  for (Client& client : host_.clients) {
    client.has_asked = stored_waiters_.contains(client.request.id);
    client.overtaken_by.clear();
  }
}

void SimulatedService::start() {
  Memory memory{.served = stored_served_};
  for (const auto& [id, lease] : stored_leases_) memory.leases.push_back(lease);
  for (const auto& [id, waiter] : stored_waiters_) memory.waiters.push_back(waiter);
  if (faults_.recall) faults_.recall(memory);
  core_.emplace(inventory_for_core(), memory, host_.now);
  host_.service_is_down = false;
  for (const Lease& lease : memory.leases) {
    const Body& body = host_.bodies.at(lease.id);
    if (!body.main) core_->main_ended(lease.id);
    if (lease.is_run() && !body.run) core_->caller_ended(lease.id, false);
  }
  for (const LeaseRequest& waiter : memory.waiters) {
    const Client* client = find_client(waiter.id);
    if (client == nullptr) core_->leave(waiter.id);
    if (client != nullptr && !client->paused) core_->resume(waiter.id);
  }
  settle();
}

void SimulatedService::tell(const std::function<void(Core&)>& event) {
  if (!core_) return;
  core_->set_time(host_.now);
  event(*core_);
  settle();
}

void SimulatedService::settle() {
  for (bool has_news = true; has_news;) {
    const Actions actions = core_.value().advance();
    for (const Action& action : actions) {
      if (kill_rate_ != 0 && dice_.one_in(kill_rate_)) {
        outcome_.killed_during.insert(action.index());
        return kill();
      }
      std::visit([this](const auto& each) { carry_out(each); }, action);
    }
    has_news = !actions.empty();
  }
}

std::optional<Duration> SimulatedService::next_time() const {
  return core_ && !faults_.has_no_timer ? core_->next_time() : std::nullopt;
}

bool SimulatedService::is_due() const { return next_time().value_or(Duration::max()) <= host_.now; }

bool SimulatedService::has_work() const { return !tasks_.empty() || is_due(); }

void SimulatedService::work() {
  if (kill_rate_ != 0 && dice_.one_in(kill_rate_)) return kill();
  if (is_due()) return tell([](Core& /*core*/) {});
  const auto task = tasks_.begin() + static_cast<std::ptrdiff_t>(dice_.below(tasks_.size()));
  if (!task->result) {
    task->result = task->run();
    return;
  }
  const Result result = std::move(task->result);
  tasks_.erase(task);
  tell(result);
}

void SimulatedService::give_to_worker(const Action& action, std::function<Result()> task) {
  tasks_.push_back({action.index(), std::move(task)});
}

void SimulatedService::host_changed() {
  tell([&](Core& core) { core.host_changed(inventory_for_core(), {}); });
}

void SimulatedService::ask(Client& client) {
  client.has_asked = true;
  client.request.arrival = host_.now;
  LeaseRequest request = client.request;
  if (faults_.tell_request) faults_.tell_request(request);
  tell([&](Core& core) { core.ask(request); });
}

bool SimulatedService::take(const std::string& id) {
  const action::Offer* offer = core_ ? core_->offer_to(id) : nullptr;
  if (offer == nullptr) return false;
  Lease lease = offer->lease;
  if (lease.is_logged()) lease.cgroup = "/" + lease.id;
  stored_leases_[lease.id] = lease;
  stored_served_ = core_.value().served();
  host_.bodies[lease.id] = {.lease = lease, .run = lease.is_run()};
  ++outcome_.grants;
  outcome_.gaps += lease.gap ? 1 : 0;
  tell([&](Core& core) { core.take(lease); });
  tell([&](Core& core) { core.begin(lease.id, {}); });
  return true;
}

void SimulatedService::update_host() {
  host_.leases.clear();
  for (const auto& [id, lease] : stored_leases_) host_.leases.push_back(lease);
  for (Client& client : host_.clients) {
    const std::string& id = client.request.id;
    const LeaseRequest* waiter = core_ ? core_->waiter(id) : nullptr;
    client.is_joining = (waiter != nullptr && !waiter->job.empty()) || stored_leases_.contains(id);
    if (client.offer && (!core_ || core_->offer_to(id) == nullptr)) {
      client.offer.reset();
      ++host_.changes;
      for (Client& other : host_.clients) other.overtaken_by.clear();
    }
    if (client.offer) host_.leases.push_back(*client.offer);
  }
}

Client* SimulatedService::find_client(const std::string& id) {
  const auto found = std::ranges::find_if(host_.clients, [&](const Client& each) { return each.request.id == id; });
  return found == host_.clients.end() ? nullptr : &*found;
}

void SimulatedService::carry_out(const action::Observe& observe) {
  give_to_worker(observe, [this, changes = host_.changes]() -> Result {
    HostView view;
    for (std::size_t gpu = 0; gpu < host_.faults.size(); ++gpu) {
      const State state = host_.state_of(gpu);
      view.conditions.push_back({.state = state, .ends_silently = state != State::free && state == host_.faults[gpu]});
    }
    return [this, view, changes](Core& core) {
      // No event tells of a pause, so the service may not know of one yet.
      const auto is_paused_unseen = [&](const Client& each) {
        const LeaseRequest* waiter = core.waiter(each.request.id);
        return each.paused && waiter != nullptr && !waiter->paused;
      };
      is_observation_fresh_ = changes == host_.changes && std::ranges::none_of(host_.clients, is_paused_unseen);
      core.observed(view);
    };
  });
}

void SimulatedService::carry_out(const action::Offer& offer) {
  Client* client = find_client(offer.lease.id);
  update_host();
  if (broken.empty()) broken = check_grant(host_, *client, offer.lease, is_observation_fresh_);
  if (offer.lease.nesting.root.empty() && !stored_leases_.contains(offer.lease.id))
    host_.served[offer.lease.holder.uid] = {offer.lease.since, offer.lease.arrival()};
  client->offer = offer.lease;
}

void SimulatedService::carry_out(const action::KeepPlace& keep) { stored_waiters_[keep.request.id] = keep.request; }

void SimulatedService::carry_out(const action::ForgetPlace& forget) { stored_waiters_.erase(forget.id); }

void SimulatedService::carry_out(const action::Reject& reject) {
  outcome_.timeouts += reject.error.code() == Exit::timed_out ? 1 : 0;
  std::erase_if(host_.clients, [&](const Client& each) { return each.request.id == reject.request.id; });
}

void SimulatedService::carry_out(const action::CheckWaiter& check) {
  const Client* client = find_client(check.id);
  if (client != nullptr && client->paused && !faults_.misses_pauses) core_.value().pause(check.id);
}

void SimulatedService::carry_out(const action::Store& store) { stored_leases_[store.lease.id] = store.lease; }

void SimulatedService::carry_out(const action::FindExit& find) {
  give_to_worker(find, [this, id = find.lease.id]() -> Result {
    const auto code = dice_.one_in(2) ? std::optional(host_.bodies.at(id).exit_code) : std::nullopt;
    return [id, code](Core& core) { core.found_exit(id, code, false); };
  });
}

Remains SimulatedService::remains_of(const Body& body) const {
  const Leftover leftover = faults_.misses_leftovers ? Leftover::none : body.leftover;
  return {.count = (body.main ? 1U : 0U) + (leftover != Leftover::none ? 1U : 0U),
          .may_use_gpu = body.main || leftover == Leftover::at_work};
}

void SimulatedService::carry_out(const action::Inspect& inspect) {
  give_to_worker(inspect, [this, id = inspect.lease.id]() -> Result {
    return [id, remains = remains_of(host_.bodies.at(id))](Core& core) { core.found_remains(id, remains); };
  });
}

void SimulatedService::carry_out(const action::Signal& signal) {
  give_to_worker(signal, [this, signal]() -> Result {
    Leases all = signal.inside;
    all.push_back(signal.lease);
    Remains remains;
    Strings ended;
    for (const Lease& lease : all) {
      if (!host_.bodies.contains(lease.id)) continue;
      Body& body = host_.bodies.at(lease.id);
      remains.count += remains_of(body).count;
      const bool dies =
          signal.kind == action::Signal::Kind::kill || (signal.kind == action::Signal::Kind::term && !dice_.one_in(4));
      if (!dies) continue;
      body.leftover = Leftover::none;
      if (!std::exchange(body.main, false)) continue;
      body.exit_code = 1;
      ended.push_back(lease.id);
    }
    return [id = signal.lease.id, remains, ended](Core& core) {
      for (const auto& each : ended) core.main_ended(each);
      core.found_remains(id, remains);
    };
  });
}

void SimulatedService::carry_out(const action::CloseFence& close) {
  Body& body = host_.bodies.at(close.lease.id);
  const bool is_empty = !body.main && body.leftover == Leftover::none;
  const FenceState state = is_empty              ? FenceState::unneeded
                           : close.only_if_empty ? FenceState::still_open
                                                 : FenceState::closed;
  if (state != FenceState::still_open && !faults_.leaves_fences_open) body.fence_is_open = false;
  core_.value().fence_closed(close.lease.id, state);
}

void SimulatedService::carry_out(const action::Judge& judge) {
  give_to_worker(judge, [this, judge]() -> Result {
    Body& body = host_.bodies.at(judge.lease.id);
    body.is_judged = !faults_.skips_verdicts && !body.can_reach_gpus() && (judge.failed || body.exit_code == 0);
    return [id = judge.lease.id](Core& core) { core.judged(id, {}); };
  });
}

void SimulatedService::carry_out(const action::Measure& measure) {
  give_to_worker(measure, [id = measure.lease.id]() -> Result {
    return [id](Core& core) { core.measured(id, {.kind = UseReading::Kind::busy}); };
  });
}

// `run` returns, unless the service has given up on a command that is still there.
void SimulatedService::carry_out(const action::TellEnd& end) {
  if (!host_.bodies.contains(end.lease.id) || !std::exchange(host_.bodies.at(end.lease.id).run, false)) return;
  core_.value().caller_ended(end.lease.id, true);
}

void SimulatedService::carry_out(const action::Release& release) {
  ++host_.changes;
  const Lease& lease = release.lease;
  Body& body = host_.bodies.at(lease.id);
  body.has_file = false;
  stored_leases_.erase(lease.id);
  if (broken.empty()) broken = check_release(body);
  if (!body.can_reach_gpus()) host_.bodies.erase(lease.id);
}

}  // namespace gpuslot::simulation
