#include "leases/acquire.hpp"

#include <algorithm>

#include "inventory/store.hpp"
#include "leases/confinement.hpp"
#include "leases/jobs.hpp"
#include "leases/overview.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

using std::chrono::seconds;

/// How long a `starting` lease lasts. Its engine may be a service, which outlives a start that fails.
constexpr Duration time_to_start = seconds(30);
constexpr std::size_t most_requests = 1024;

/// A probe needs its GPUs to itself, and is how an unhealthy one gets well.
Rooms rooms_for_probe(const Overview& overview, bool even_offline) {
  Rooms rooms = overview.rooms();
  for (std::size_t gpu = 0; gpu < rooms.size(); ++gpu) {
    const Condition& condition = overview.condition(gpu);
    rooms[gpu].shares = std::min(rooms[gpu].shares, 1U);
    if (condition.state == State::unhealthy || (even_offline && condition.state == State::offline)) {
      rooms[gpu].usable = condition.processes.empty();
    }
  }
  return rooms;
}

/// One wish, from its arrival to its lease.
class Attempt {
 public:
  Attempt(const Table& table, Inventory inventory, const Wish& wish, bool take)
      : table_(table), wish_(wish), take_(take), lease_{std::move(inventory), {}, wish.claim} {
    if (wish.claim.requests.size() > most_requests) throw Error("more than the limit of 1024 requests", Exit::usage);
    if (wish.wait) deadline_ = arrival_ + *wish.wait;
    if (wish.origin == 0 || !wish.claim.id.empty()) return;
    // Last of all our own variables: those of a prolog, which asks for another process.
    std::vector<pid_t> pids = lineage(wish.origin);
    if (wish.claim.kind == Kind::job) add_once(pids, getpid());
    lease_.claim.allocation = find_allocation(pids, lease_.inventory);
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { table_.remove(place_); }

  Lease run(Sleeper& sleeper) {
    for (bool first = true; !look(); first = false) {
      if (first && wish_.before_waiting) wish_.before_waiting(obstacles_);
      sleeper.sleep(alarms_);
      const auto is_alive = [](const ProcessId& process) { return look_at(process).alive; };
      if (!std::ranges::all_of(wish_.claim.processes, is_alive)) throw Error("it ended while it waited for a GPU");
      lease_.inventory = load_inventory();
    }
    if (take_) table_.sweep(claims_);
    return std::move(lease_);
  }

 private:
  /// Takes the GPUs if it is our turn. If not, joins the queue and sets the alarms.
  bool look() {
    const Sightings sightings = wish_.ask_vendors ? wish_.ask_vendors(lease_.inventory) : Sightings{};
    const auto lock = table_.lock();
    claims_ = table_.read_leases();
    std::erase_if(claims_.unread,
                  [&](const Place& other) { return place_.ticket != 0 && other.ticket >= place_.ticket; });
    if (take_over() || take_from_job()) return true;

    const Inventory& inventory = lease_.inventory;
    const Demand demand = demand_of(inventory, lease_.claim);
    const Overview overview(inventory, claims_, Overview::Detail::to_pick, sightings);
    const Rooms rooms =
        wish_.claim.kind == Kind::probe ? rooms_for_probe(overview, wish_.even_offline) : overview.rooms();
    const Selection candidates = demand.candidates(inventory);
    // Those who wait for a GPU that only a probe can use are waiting for that probe.
    const bool probe_only = std::ranges::any_of(
        demand.gpus, [&](std::size_t gpu) { return rooms[gpu].usable && !overview.rooms()[gpu].usable; });
    std::size_t next = 0;
    if (const auto gpus =
            pick(inventory, rooms, demand, [&] { return probe_only ? std::nullopt : earlier_demand(next); })) {
      Selection unusable = candidates;
      std::erase_if(unusable, [&](std::size_t gpu) { return rooms[gpu].usable; });
      if (!unusable.empty()) lease_.claim.passed_over = overview.obstacles(unusable);
      return grant(*gpus);
    }
    if (!pick(inventory, idle_rooms(inventory), demand)) {
      throw Error(quote(join(wish_.claim.requests, " ")) + " can never be met: together they need more slots than " +
                      "there are. See: gpuslot list",
                  Exit::never);
    }
    const bool late = deadline_ && uptime() >= *deadline_;
    if (late || obstacles_.empty()) obstacles_ = overview.obstacles(candidates);
    if (late) {
      throw Error(obstacles_ + "; waited " + format_duration(*wish_.wait) + ". See: gpuslot status", Exit::timed_out);
    }
    if (take_ && place_.ticket == 0) join_queue();
    set_alarms(overview);
    return false;
  }

  /// Reads on through the queue to the next waiter that can act, and keeps it in `claims_.queue`.
  std::optional<Demand> earlier_demand(std::size_t& next) {
    while (next < claims_.unread.size()) {
      const auto waiter = table_.read_waiter(claims_.unread[next++], claims_);
      if (!waiter || waiter->stopped) continue;
      try {
        return demand_of(lease_.inventory, claims_.queue.emplace_back(*waiter));
      } catch (const Error&) {
        continue;  // the slots have changed, and it is about to find that out
      }
    }
    return std::nullopt;
  }

  bool take_over() {
    const auto starting = std::ranges::find_if(claims_.leases, [&](const Claim& lease) {
      return lease.kind == Kind::starting && lease.id == wish_.claim.id && lease.uid == wish_.claim.uid &&
             mapped(lease.gpus, [](const GpuId& id) { return id.str(); }) == wish_.claim.requests;
    });
    if (starting == claims_.leases.end()) return false;
    Claim& claim = lease_.claim;
    claim.file = starting->file;
    claim.parent = starting->parent;
    claim.root = starting->root;
    claim.waited = starting->waited;
    claim.passed_over = starting->passed_over;
    claim.requests = starting->requests;
    claim.allocation = starting->allocation;
    return grant(resolve(lease_.inventory, wish_.claim.requests).gpus);
  }

  bool take_from_job() {
    const Claim* job = wish_.origin == 0 ? nullptr : find_job(claims_.leases, wish_.origin, wish_.job);
    if (job == nullptr) return false;
    const Selection gpus = pick_within(lease_.inventory, claims_.leases, *job, lease_.claim);
    if (job->processes == wish_.claim.processes && wish_.claim.kind == Kind::job) {
      // A pre-test hook asks again for each test, and must not pile up leases.
      lease_.claim = *job;
      lease_.gpus = gpus;
      return true;
    }
    if (!lease_.claim.allocation) lease_.claim.allocation = job->allocation;
    lease_.claim.parent = job->id;
    lease_.claim.root = job->holder_id();
    return grant(gpus);
  }

  bool grant(const Selection& gpus) {
    lease_.gpus = gpus;
    if (!take_) return true;
    Claim& claim = lease_.claim;
    if (claim.id.empty()) claim.id = random_id();
    claim.since = uptime();
    if (place_.ticket != 0) claim.waited += claim.since - arrival_;
    if (claim.kind == Kind::starting) claim.deadline = claim.since + time_to_start;
    if (claim.kind == Kind::container) claim.isolation = isolation_name(lease_.inventory.settings.isolation);
    claim.slots = mapped(lease_.inventory.slots_of(gpus), [](const Slot* slot) { return slot->name; });
    for (const std::size_t index : gpus) {
      const Gpu& gpu = lease_.inventory.gpus[index];
      claim.gpus.push_back(gpu.id);
      // A MIG device's number changes when one before it is destroyed, and its nodes do not.
      if (claim.kind != Kind::container && !(gpu.id.partition && !gpu.compute.empty())) continue;
      for (const DeviceNumber& node : gpu.work_nodes()) claim.nodes.push_back(node);
    }
    table_.store(claim);
    table_.remove(std::exchange(place_, {}));
    lease_.is_new = true;
    return true;
  }

  void join_queue() {
    place_ = lease_.claim;
    place_.since = arrival_;
    place_.deadline = deadline_;
    // The place lasts as long as the process that waits, and not as long as the one that it waits for.
    place_.processes = {identify(getpid())};
    table_.enqueue(place_);
  }

  void set_alarms(const Overview& overview) {
    alarms_ = {.time = deadline_};
    for (const ProcessId& process : wish_.claim.processes) alarms_.lives.push_back({process});

    // Behind two others with the same request, it is enough to watch those two. So a freed GPU wakes a few waiters
    // rather than all, and one that is stopped holds nobody up. Stopping sends no event, hence the late alarm.
    std::vector<Claim> same;
    for (auto place = claims_.unread.rbegin(); place != claims_.unread.rend() && same.size() < 2; ++place) {
      auto waiter = place->may_ask_for(wish_.claim.requests) ? table_.read_waiter(*place, claims_) : std::nullopt;
      // A probe can use other GPUs than a job can, so neither waits as the other does.
      const bool alike = waiter && waiter->requests == wish_.claim.requests &&
                         waiter->allocation == lease_.claim.allocation && waiter->kind != Kind::probe &&
                         wish_.claim.kind != Kind::probe;
      if (alike && !waiter->stopped) same.push_back(std::move(*waiter));
    }
    if (same.size() == 2) {
      for (const Claim& waiter : same) {
        alarms_.files.push_back(waiter.file);
        alarms_.when_over(waiter);
      }
      alarms_.at(uptime() + std::chrono::minutes(5));
      return;
    }
    alarms_.whole_table = true;
    for (const Claim& lease : claims_.leases) alarms_.when_over(lease);
    for (const Claim& waiter : claims_.queue) alarms_.when_over(waiter);
    // Any GPU counts, as an earlier waiter that gets it may no longer keep another from us.
    for (const std::size_t gpu : lease_.inventory.offered()) {
      if (overview.condition(gpu).unannounced) alarms_.at(uptime() + seconds(1));
    }
  }

  const Table& table_;
  const Wish& wish_;
  const bool take_;
  const Duration arrival_ = uptime();
  std::optional<Duration> deadline_;
  Lease lease_;
  Claim place_;
  Claims claims_;
  Alarms alarms_;
  std::string obstacles_;
};

}  // namespace

Claim new_claim(Kind kind, const Strings& requests, const std::vector<ProcessId>& processes) {
  return {.kind = kind, .uid = host_uid(), .requests = requests, .processes = processes, .boot = boot_id()};
}

Lease acquire(const Table& table, Sleeper& sleeper, Inventory inventory, const Wish& wish) {
  return Attempt(table, std::move(inventory), wish, true).run(sleeper);
}

void await(const Table& table, Inventory inventory, const Wish& wish) {
  Sleeper sleeper;
  Attempt(table, std::move(inventory), wish, false).run(sleeper);
}

void tell_of_wait(const std::string& obstacles) { tell("waiting: " + obstacles); }

void tell_terminal_of_wait(const std::string& obstacles) {
  if (isatty(STDERR_FILENO) != 0) tell_of_wait(obstacles);
}

void record_lease(const Lease& lease) {
  if (!lease.is_new) return;
  Event event = lease.claim.event("leased");
  event.waited = lease.claim.waited;
  event.lease_file = lease.claim.file;
  event.lease = claim_text(lease.claim);
  if (!lease.claim.passed_over.empty()) event.message = "passed over: " + lease.claim.passed_over;
  record(event);
}

void record_refusal(const Claim& claim, const std::exception& error) {
  Event event = claim.event("refused");
  event.message = error.what();
  event.code = static_cast<int>(exit_code_of(error));
  record(event);
}

}  // namespace gpuslot
