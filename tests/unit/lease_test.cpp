// The pure logic of leases: which is inside which, what a request gets, and their files.
#include <gmock/gmock.h>

#include "hosts.hpp"
#include "leases/file_format.hpp"
#include "policy/decide.hpp"
#include "policy/own_work.hpp"
#include "policy/tree.hpp"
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

Lease lease_on(std::size_t gpu, uid_t user, char id, const Lease* job = nullptr, const Inventory& host = two_cards()) {
  static int count = 0;
  Lease lease{.id = std::string(32, id), .holder = {.uid = user, .processes = {{++count + 100, 1, 1, 1}}}};
  lease.needs.requests = {"any"};
  lease.held = holding_of(host, {gpu});
  if (job != nullptr) lease.nesting = nesting_in(*job);
  return lease;
}

/// The slots that a request gets, or "waits", or the refusal.
std::string outcome_of(const Leases& leases, uid_t user, const std::string& wanted, const Lease* job = nullptr,
                       const Inventory& host = two_cards()) {
  const LeaseRequest request{.id = std::string(32, 'r'),
                             .holder = {.uid = user, .processes = {{99}}},
                             .needs = {{wanted}},
                             .job = job == nullptr ? "" : job->id};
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

TEST(Decide, ATimeLimitIsTheShortestOfTheRequestsTheSlotsAndTheJobs) {
  const Inventory host = inventory_of(cards(1), "defaults: {time_limit: 60s}");
  Lease job = lease_on(0, ann, 'a', nullptr, host);
  job.ends = Duration(5000);
  const auto end_of = [&](const Leases& leases, int second) {
    const LeaseRequest request{.holder = {.uid = ann},
                               .needs = {{"any"}},
                               .job = leases.empty() ? "" : job.id,
                               .time_limit = std::chrono::seconds(second)};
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

TEST(LeaseFile, ReadsBackWithItsProcessesByName) {
  const Lease job = lease_on(0, ann, 'a');
  Lease lease = lease_on(1, 0, 'b', &job);
  lease.holder.processes.reaper = ProcessId{7, 1, 2, 3};
  lease.holder.processes.caller = ProcessId{8, 1, 2, 3};
  lease.cgroup = "/gpuslot-job-8-b";
  lease.ends = Duration(9);
  const Lease read = parse_lease(lease_text(lease)).value();
  const Processes& processes = lease.holder.processes;
  EXPECT_EQ(std::tie(read.holder.processes.main, read.holder.processes.caller, read.holder.processes.reaper),
            std::tie(processes.main, processes.caller, processes.reaper));
  EXPECT_EQ(std::tie(read.id, read.cgroup, read.ends, read.held.gpus),
            std::tie(lease.id, lease.cgroup, lease.ends, lease.held.gpus));
  EXPECT_TRUE(read.is_run() && is_inside(read, job, {}));
}

TEST(LeaseFile, AMalformedFieldIsRefused) {
  for (const char* change :
       {R"({"id": ""})", R"({"id": "../a"})", R"({"holder": {"kind": 7}})", R"({"held": {}})",
        R"({"held": {"gpus": ["x"]}})", R"({"isolation": 9})", R"({"format": 1})", R"({"format": 3})"}) {
    Json json = Json::parse(lease_text(lease_on(0, ann, 'a')));
    json.update(Json::parse(change));
    EXPECT_THROW(parse_lease(json.dump()), std::exception) << change;
  }
}

TEST(LeaseFile, OneOfAnotherBootHasLapsed) {
  Json json = Json::parse(lease_text(lease_on(0, ann, 'a')));
  EXPECT_TRUE(parse_lease(json.dump()));
  json["boot"] = "another";
  EXPECT_FALSE(parse_lease(json.dump()));
  json["boot"] = "";  // its writer could not tell
  EXPECT_TRUE(parse_lease(json.dump()));
}

TEST(LeaseFile, AWaiterIsNoLease) {
  const LeaseRequest waiter{std::string(32, 'a'), lease_on(0, ann, 'a').holder, {.requests = {"any"}, .min_vram = 8}};
  EXPECT_EQ(parse_waiter(waiter_text(waiter)).value().needs, waiter.needs);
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
    const auto requests = if_possible([&] { return requests_around(host, {each.requests}, 7, each.in_use); });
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
