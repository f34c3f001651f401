// The pure logic of leases: which is inside which, how long one lasts, its file, and what a forged one can get.
#include <gmock/gmock.h>

#include "hosts.hpp"
#include "leases/file_format.hpp"
#include "policy/decide.hpp"
#include "policy/end.hpp"
#include "policy/own_work.hpp"
#include "policy/tree.hpp"
#include "property.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot::testing {
namespace {

using ::testing::HasSubstr;

constexpr uid_t ann = 1001;
constexpr uid_t bob = 1002;

const Inventory& two_cards() {
  static const Inventory inventory = inventory_of(cards(2));
  return inventory;
}

/// Each is written later than the one before.
Lease lease_on(std::size_t gpu, uid_t user, char id, const Lease* job = nullptr, const Inventory& host = two_cards()) {
  static int count = 0;
  Lease lease{.id = std::string(32, id), .holder = {.uid = user, .processes = {{++count + 100, 1, 1, 1}}}};
  lease.held = holding_of(host, {gpu});
  if (job != nullptr) lease.nesting = nesting_in(*job);
  lease.file = new_lease_name(lease);
  lease.written_ns = count;
  return lease;
}

/// The slots that a request gets, or "waits", or the refusal.
std::string outcome_of(const Leases& leases, uid_t user, const std::string& wanted, const Lease* job = nullptr,
                       const Inventory& host = two_cards()) {
  const LeaseRequest request{.id = std::string(32, 'r'),
                             .holder = {.uid = user, .processes = {{99}}},
                             .needs = {{wanted}},
                             .job = job == nullptr ? "" : job->file};
  const Decision decision = decide({host, Conditions(host.gpus.size()), leases}, request);
  if (const auto* granted = std::get_if<Grant>(&decision)) return slot_names(host, granted->gpus);
  return std::holds_alternative<Wait>(decision) ? "waits" : std::get<Refuse>(decision).why;
}

TEST(Tree, ALeaseIsInsideEveryJobAroundIt) {
  const Lease outer = lease_on(0, ann, 'a');
  const Lease middle = lease_on(0, ann, 'b', &outer);
  const Lease inner = lease_on(0, ann, 'c', &middle);
  const Lease innermost = lease_on(0, ann, 'd', &inner);
  const Leases all{outer, middle, inner, innermost};
  for (std::size_t one = 0; one < all.size(); ++one) {
    for (std::size_t other = 0; other < all.size(); ++other)
      EXPECT_EQ(is_inside(all[one], all[other], all), one > other);
  }
}

TEST(Tree, ItStaysInsideTheOutermostWhenThoseBetweenHaveEnded) {
  const Lease outer = lease_on(0, ann, 'a');
  const Lease middle = lease_on(0, ann, 'b', &outer);
  const Lease inner = lease_on(0, ann, 'c', &middle);
  EXPECT_TRUE(is_inside(inner, outer, {outer, inner}));
}

TEST(Tree, AnIdCountsOnlyByTheOwnersOfBoth) {
  const Lease anns = lease_on(0, ann, 'a');
  const Lease roots = lease_on(0, 0, 'b');
  const Lease roots_in_anns = lease_on(0, 0, 'c', &anns);
  EXPECT_FALSE(is_inside(lease_on(0, bob, 'd', &anns), anns, {}));
  EXPECT_TRUE(is_inside(lease_on(0, bob, 'd', &roots), roots, {}));
  EXPECT_TRUE(is_inside(roots_in_anns, anns, {}));
  EXPECT_FALSE(is_inside(roots_in_anns, lease_on(0, bob, 'a'), {}));
}

TEST(Tree, AnEmptyIdHasNothingInside) {
  Lease forged = lease_on(0, 0, 'a');
  forged.id.clear();
  EXPECT_FALSE(is_inside(lease_on(0, ann, 'b'), forged, {forged}));
}

TEST(Tree, ACircleEnds) {
  Lease one = lease_on(0, ann, 'a');
  const Lease other = lease_on(0, ann, 'b', &one);
  one.nesting = {other.id, other.id};
  EXPECT_FALSE(is_inside(one, lease_on(0, ann, 'c'), {one, other}));
  EXPECT_FALSE(is_inside(one, one, {one, other}));
}

TEST(Tree, AJobAndItsContainersAreOneHolderEvenAfterItsEnd) {
  const Lease job = lease_on(0, ann, 'a');
  const Lease first = lease_on(0, ann, 'b', &job);
  const Lease second = lease_on(0, ann, 'c', &job);
  EXPECT_EQ(leased_capacities(two_cards(), {job, first, second})[0].holders, 1U);
  EXPECT_EQ(leased_capacities(two_cards(), {first, second})[0].holders, 1U);
  EXPECT_EQ(leased_capacities(two_cards(), {job, lease_on(0, bob, 'd', &job)})[0].holders, 2U);
  EXPECT_EQ(slots_held({job, first, second}, ann), 1U);
}

TEST(Tree, AWorkersJobsAreCountedEachByItself) {
  Lease worker = lease_on(0, ann, 'a');
  worker.standby = true;
  const Lease job = lease_on(0, ann, 'b', &worker);
  EXPECT_EQ(job.nesting.counted_in, "");
  EXPECT_EQ(lease_on(0, ann, 'c', &job).nesting.counted_in, job.id);
  EXPECT_TRUE(is_idle_standby(worker, {worker, lease_on(0, bob, 'd', &worker)}));
  EXPECT_FALSE(is_idle_standby(worker, {worker, job}));
}

TEST(Decide, AJobPassesOnItsOwnGpusAndNoOthers) {
  const Lease job = lease_on(1, ann, 'a');
  EXPECT_EQ(outcome_of({job}, ann, "any", &job), "slot1");
  EXPECT_THAT(outcome_of({job}, ann, "slot0", &job), HasSubstr("can never be met inside"));
  EXPECT_EQ(outcome_of({job}, bob, "slot1"), "waits");
}

TEST(Decide, AForgedJobPassesOnNoGpuThatAnotherHeldFirst) {
  const Lease anns = lease_on(0, ann, 'a');
  const Lease forged = lease_on(0, bob, 'b');
  EXPECT_THAT(outcome_of({anns, forged}, bob, "any", &forged), HasSubstr("held first"));
  EXPECT_EQ(outcome_of({anns, forged}, ann, "any", &anns), "slot0");
}

TEST(Decide, ASharedSlotPassesOnUpToItsShares) {
  const Inventory host = inventory_of(cards(1), "defaults: {shares: 2}");
  const Leases all{lease_on(0, ann, 'a', nullptr, host), lease_on(0, bob, 'b', nullptr, host),
                   lease_on(0, 1003, 'c', nullptr, host)};
  EXPECT_EQ(outcome_of(all, bob, "any", &all[1], host), "slot0");
  EXPECT_THAT(outcome_of(all, 1003, "any", &all[2], host), HasSubstr("held first"));
}

TEST(Decide, NoForgedFieldGetsAGpuThatAnotherHolds) {
  EXPECT_TRUE(holds([] {
    const Lease job = lease_on(0, ann, 'a');
    const Lease inner = lease_on(0, ann, 'b', &job);
    const Strings ids{"", job.id, inner.id, std::string(32, 'f')};
    Lease forged = lease_on(below(2), bob, 'f');
    for (std::string* id : {&forged.id, &forged.nesting.parent, &forged.nesting.root, &forged.nesting.counted_in})
      *id = ids[below(ids.size())];
    forged.nesting.member = std::array{0U, ann, bob}.at(below(3));
    forged.held.shares = below(5);
    forged.standby = below(2) == 0;
    forged.needs.allocation = below(2) == 0 ? std::nullopt : std::optional(Allocation{"slurm", forged.held.gpus, "1"});
    const Leases all{job, inner, forged};
    RC_ASSERT(outcome_of(all, bob, "slot0", below(2) == 0 ? &forged : nullptr) != "slot0");
    RC_ASSERT(!is_inside(job, forged, all) && !is_inside(inner, forged, all) && !is_inside(forged, job, all));
  }));
}

TEST(Decide, ATimeLimitIsTheShortestOfTheRequestsTheSlotsAndTheJobs) {
  const Inventory host = inventory_of(cards(1), "defaults: {time_limit: 60s}");
  Lease job = lease_on(0, ann, 'a', nullptr, host);
  job.ends = Duration(5000);
  const auto end_of = [&](const Leases& leases, int seconds) {
    const LeaseRequest request{.holder = {.uid = ann},
                               .needs = {{"any"}},
                               .job = leases.empty() ? "" : job.file,
                               .time_limit = std::chrono::seconds(seconds)};
    return std::get<Grant>(decide({host, Conditions(1), leases, {}, Duration(1000)}, request)).lease.ends;
  };
  EXPECT_EQ(end_of({}, 10), Duration(11000));
  EXPECT_EQ(end_of({}, 100), Duration(61000));
  EXPECT_EQ(end_of({job}, 10), Duration(5000));
}

TEST(Decide, AFairQueueServesFirstWhoHoldsLeast) {
  const std::vector<Waiter> queue{{.id = "1", .holder = {.uid = ann}, .since = Duration(1)},
                                  {.id = "2", .holder = {.uid = bob}, .since = Duration(2)}};
  const Leases held{lease_on(0, ann, 'a')};
  EXPECT_EQ(in_order(two_cards(), held, {}, queue)[0].id, "1");
  EXPECT_EQ(in_order(inventory_of(cards(2), "queue: {order: fair}"), held, {}, queue)[0].id, "2");
}

TEST(End, ALeaseIsHeldByItsMainProcessItsCgroupOrAMonitorThatCanRun) {
  using Supervisor = Vitals::Supervisor;
  const Lease lease = lease_on(0, ann, 'a');
  EXPECT_FALSE(is_held(lease, {}));
  EXPECT_FALSE(is_held(lease, {.supervisor = Supervisor::paused}));
  for (const Vitals& vitals : {Vitals{.main = true}, {.cgroup = true}, {.supervisor = Supervisor::running}})
    EXPECT_TRUE(is_held(lease, vitals));
}

TEST(End, AJobThatNobodyCanEndIsHeldAndAbandoned) {
  using Supervisor = Vitals::Supervisor;
  Lease job = lease_on(0, ann, 'a');
  job.holder.processes.caller = ProcessId{7};
  EXPECT_TRUE(is_abandoned(job, {.cgroup = true}));
  EXPECT_TRUE(is_abandoned(job, {.supervisor = Supervisor::paused}));
  for (const Vitals& vitals : {Vitals{}, {.main = true}, {.cgroup = true, .supervisor = Supervisor::running}})
    EXPECT_FALSE(is_abandoned(job, vitals));
}

TEST(LeaseFile, ReadsBackWithItsProcessesByName) {
  const Lease job = lease_on(0, ann, 'a');
  Lease lease = lease_on(1, 0, 'b', &job);
  lease.holder.processes.monitor = ProcessId{7, 1, 2, 3};
  lease.holder.processes.caller = ProcessId{8, 1, 2, 3};
  lease.cgroup = "/gpuslot-job-8-b";
  lease.ends = Duration(9);
  const Lease read = parse_lease(lease_text(lease));
  EXPECT_EQ(read.holder.processes.all(), lease.holder.processes.all());
  EXPECT_EQ(std::tie(read.id, read.cgroup, read.ends, read.held.gpus),
            std::tie(lease.id, lease.cgroup, lease.ends, lease.held.gpus));
  EXPECT_TRUE(read.is_run() && is_inside(read, job, {}));
}

TEST(LeaseFile, AMalformedFieldIsRefused) {
  for (const char* change :
       {R"({"id": ""})", R"({"id": "../a"})", R"({"kind": "god"})", R"({"processes": []})", R"({"gpus": ["x"]})",
        R"({"container": "`x`"})", R"({"root": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"})", R"({"format": 2})"}) {
    Json json = Json::parse(lease_text(lease_on(0, ann, 'a')));
    json.update(Json::parse(change));
    EXPECT_THROW(parse_lease(json.dump()), std::exception) << change;
  }
}

TEST(LeaseFile, OneOfAnotherBootHasLapsed) {
  Json json = Json::parse(lease_text(lease_on(0, ann, 'a')));
  EXPECT_EQ(parse_lease(json.dump()).deadline, std::nullopt);
  json["boot"] = "another";
  EXPECT_EQ(parse_lease(json.dump()).deadline, Duration(0));
}

TEST(LeaseFile, ADamagedOneClosesTheCardsInItsNameOrElseAll) {
  const Lease lease = lease_on(1, ann, 'a');
  const Lease damaged = lease_named(lease.file).value();
  EXPECT_EQ(damaged.holder.processes.main.pid, lease.holder.processes.main.pid);
  EXPECT_EQ(held_gpus(two_cards(), damaged), Selection{1});
  for (const char* name : {"lease-7-a", "lease-7-a.1.0.9."})
    EXPECT_EQ(held_gpus(two_cards(), lease_named(name).value()), (Selection{0, 1}));
  for (const char* name : {"lease-0-a", "lease-7", "wait-7-a"}) EXPECT_FALSE(lease_named(name));
}

TEST(LeaseFile, AWaiterIsNoLease) {
  const Waiter waiter{std::string(32, 'a'), lease_on(0, ann, 'a').holder, {.requests = {"any"}, .min_vram = 8}};
  EXPECT_EQ(parse_waiter(waiter_text(waiter)).needs, waiter.needs);
  EXPECT_THROW(parse_lease(waiter_text(waiter)), std::exception);
}

TEST(OwnWork, TheSlotsInUseTakeThePlaceOfAChoice) {
  const Inventory host = inventory_of(cards(4));
  struct Case {
    Strings requests;
    Selection in_use;
    std::string expected;
  };
  const std::vector<Case> cases{
      {{"any"}, {2}, "slot2"},         {{"any"}, {1, 2}, "slot1 slot2"},     {{"any-2"}, {2}, "slot2 any"},
      {{"amd-4"}, {3}, "slot3 amd-3"}, {{"slot0", "any"}, {0}, "slot0 any"}, {{"any", "slot0"}, {3}, "slot0 slot3"},
      {{"all"}, {1}, "all"},           {{"slot0"}, {1}, "refused"},          {{"slot0"}, {0, 1}, "refused"}};
  for (const Case& each : cases) {
    const auto requests = attempt([&] { return requests_around(host, {.needs = {each.requests}}, each.in_use); });
    EXPECT_EQ(requests ? join(*requests, " ") : "refused", each.expected) << join(each.requests, " ");
  }
}

TEST(OwnWork, OnlyTheRequestsOwnForeignUseIsOverlooked) {
  const auto decision = [](const std::vector<pid_t>& foreign, const Leases& leases) {
    const Conditions conditions{{.state = State::foreign, .foreign_processes = foreign}, {}};
    const std::vector<Waiter> earlier{{.id = std::string(32, 'w'), .holder = {.uid = bob}, .needs = {{"slot0"}}}};
    LeaseRequest request{.holder = {.uid = ann}, .needs = {.requests = {"slot0"}, .own_processes = {7}}};
    request.in_use = {two_cards().gpus[0].id};
    return decide({two_cards(), conditions, leases, earlier}, request);
  };
  EXPECT_TRUE(std::holds_alternative<Grant>(decision({7}, {})));
  EXPECT_TRUE(std::holds_alternative<Wait>(decision({7, 8}, {})));
  EXPECT_TRUE(std::holds_alternative<Refuse>(decision({7}, {lease_on(0, bob, 'b')})));
}

}  // namespace
}  // namespace gpuslot::testing
