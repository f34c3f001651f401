#include <gtest/gtest.h>

#include "faults/probe_record.hpp"
#include "hosts.hpp"
#include "inventory/store.hpp"
#include "policy/decide.hpp"
#include "policy/picker.hpp"
#include "service/pace.hpp"

namespace gpuslot::testing {
namespace {

using std::chrono::seconds;

/// An AMD card and an Intel one.
Inventory mixed_host(const std::string& config) {
  return inventory_of(cards(2, [](Card& card, unsigned index) { card.gfx = index == 0 ? 90010 : 0; }), config);
}

std::string probes_on(const Inventory& host, const ProbeRecord& record = {}) {
  return join(mapped(host.gpus, [&](const Gpu& gpu) { return join(record.probe_of(host.settings.health, gpu), " "); }),
              ",");
}

TEST(ProbeChoice, FollowsTheConfigurationThroughTheStoredInventory) {
  for (const auto& [value, probes] :
       std::vector<std::pair<std::string, std::string>>{{"", "builtin,builtin"},
                                                        {"Builtin", "builtin,builtin"},
                                                        {"{}", "builtin,builtin"},
                                                        {"none", ","},
                                                        {"[]", ","},
                                                        {"false", "false,false"},
                                                        {"{AMD: [test, x]}", "test x,builtin"},
                                                        {"{intel: none, amd: a | b}", "/bin/sh -c a | b,"}}) {
    EXPECT_EQ(probes_on(parse_inventory(inventory_text(mixed_host("health:\n  probe: " + value)))), probes) << value;
  }
  EXPECT_NE(error_of([] { mixed_host("health: {probe: {radeon: x}}"); }).find("unknown key 'radeon'"),
            std::string::npos);
}

TEST(ProbeChoice, AnOperatorsProbeGivesWayOnlyWhereItHasNeverPassed) {
  const Inventory host = mixed_host("health: {probe: own}");
  const HealthSettings& health = host.settings.health;
  ProbeRecord record;
  EXPECT_TRUE(record.is_command_untried(host, host.gpus[1]));
  record.note_command(health, host.gpus[1], false);
  EXPECT_FALSE(record.is_command_untried(host, host.gpus[1]));
  EXPECT_EQ(probes_on(host, record), "own,own");
  record.note_command(health, host.gpus[0], true);
  record.note_command(health, host.gpus[0], false);
  EXPECT_EQ(probes_on(host, record), "own,builtin");
  EXPECT_EQ(probes_on(mixed_host("health: {probe: other}"), record), "other,other");
  EXPECT_EQ(probes_on(mixed_host("health: {probe: {amd: own, intel: own}}"), record), "own,own");
  record.note_command(health, host.gpus[1], true);
  EXPECT_EQ(probes_on(host, record), "own,own");

  const Inventory alike = inventory_of(cards(2), "health: {probe: own}");
  EXPECT_FALSE(ProbeRecord().is_command_untried(alike, alike.gpus[0]));
}

TEST(Pace, TenAtOnceAndThenOneInTwoSeconds) {
  Pace pace;
  const std::string request = "a";
  for (int count = 1; count <= 15; ++count)
    EXPECT_EQ(pace.delay_for(1000, request, seconds(50)), seconds(2 * std::max(count - 10, 0)));
  EXPECT_THROW(pace.delay_for(1000, request, seconds(50)), Error);
  EXPECT_EQ(pace.delay_for(1000, "b", seconds(50)), seconds(0));
  EXPECT_EQ(pace.delay_for(1001, request, seconds(50)), seconds(0));
  EXPECT_EQ(pace.delay_for(1000, request, seconds(62)), seconds(0));
}

TEST(Picker, OfEqualSlotsItTakesOneThatPassedOrElseFailedLongestAgo) {
  const auto choice = [](const Inventory& host, const std::vector<int>& failures, const std::string& request) {
    Capacities capacities = idle_capacities(host);
    for (std::size_t gpu = 0; gpu < failures.size(); ++gpu) capacities[gpu].last_failure = seconds(failures[gpu]);
    return slot_names(host, pick(host, capacities, resolve(host, {request})).value());
  };
  const Inventory loose = inventory_of(cards(3));
  const Inventory hive = inventory_of(cards(3, [](Card& card, unsigned) { card.hive = 1; }));
  for (const Inventory* host : {&loose, &hive}) {
    EXPECT_EQ(choice(*host, {5, 0, 0}, "any"), "slot1");
    EXPECT_EQ(choice(*host, {5, 7, 3}, "any"), "slot2");
    EXPECT_EQ(choice(*host, {0, 7, 0}, "any-2"), "slot0 slot2");
  }
  const Inventory loner = inventory_of(cards(3, [](Card& card, unsigned index) { card.hive = index < 2 ? 1 : 0; }));
  EXPECT_EQ(choice(loner, {0, 0, 5}, "any"), "slot2");
}

TEST(Decide, OnlyRootsProbeOfAnIdleSlotStretchesAWaitAndOnlyBriefly) {
  const Inventory host = inventory_of(cards(1));
  const auto waits = [&](HolderKind kind, uid_t owner, int now) {
    Leases leases{{.id = "p", .holder = {kind, owner}, .since = seconds(10)}};
    leases[0].held = holding_of(host, {0});
    const LeaseRequest request{
        .holder = {.uid = 1000}, .needs = {{"any"}}, .arrival = seconds(11), .deadline = seconds(11)};
    return std::holds_alternative<Wait>(decide({host, Conditions(1), leases, {}, seconds(now)}, request));
  };
  EXPECT_TRUE(waits(HolderKind::probe, 0, 14));
  EXPECT_FALSE(waits(HolderKind::probe, 0, 15));
  EXPECT_FALSE(waits(HolderKind::probe, 1001, 11));
  EXPECT_FALSE(waits(HolderKind::job, 0, 11));
}

}  // namespace
}  // namespace gpuslot::testing
