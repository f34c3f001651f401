#include <gmock/gmock.h>

#include "confine/filter.hpp"
#include "confine/limits.hpp"
#include "hooks/isolation.hpp"
#include "hooks/overrides.hpp"
#include "hooks/passed_nodes.hpp"
#include "hooks/rewrite.hpp"
#include "hosts.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot::testing {
namespace {

TEST(Fence, WhenItIsNeeded) {
  const Inventory mixed = inventory_of(cards(3, [](Card& card, unsigned index) { card.gfx = index < 2 ? 90010 : 0; }));
  EXPECT_TRUE(needs_fence(mixed, {0}, {}, false));
  EXPECT_FALSE(needs_fence(mixed, {0, 1}, {}, false));
  EXPECT_FALSE(needs_fence(mixed, {2}, {.mount_sources = {"/dev/dr", "/dev/dri/renderD144"}}, false));
  EXPECT_TRUE(needs_fence(mixed, {2}, {.mount_sources = {"/"}}, false));
  EXPECT_TRUE(needs_fence(mixed, {2}, {.devices = {{226, 1}}}, false));
  EXPECT_TRUE(needs_fence(mixed, {2}, {}, true));
  EXPECT_FALSE(needs_fence(mixed, {0, 1, 2}, {}, true));
}

TEST(Fence, RulesOnCgroupV1) {
  using Changes = std::vector<RuleChange>;
  const Allowed allowed{{{226, 129}, {240, 0}}};
  EXPECT_EQ(rule_changes("c *:* m\nc 1:3 rwm\nb 226:128 rwm\nc 226:128 rwm\nc 226:129 rwm\n", allowed),
            (Changes{{"devices.deny", "c 226:128 rwm"}}));
  EXPECT_EQ(rule_changes("c 226:* r\n", allowed),
            (Changes{{"devices.deny", "c 226:* r"}, {"devices.allow", "c 226:129 r"}}));
  const Changes privileged = rule_changes("a *:* rwm\n", allowed);
  EXPECT_TRUE(contains(privileged, RuleChange{"devices.deny", "c 195:* rwm"}));
  EXPECT_TRUE(contains(privileged, RuleChange{"devices.deny", "c 226:128 rwm"}));
  EXPECT_FALSE(contains(privileged, RuleChange{"devices.deny", "c 226:129 rwm"}));
  EXPECT_THAT(error_of([&] { rule_changes("c *:* rw\n", allowed); }), ::testing::HasSubstr("cannot be fenced"));
}

TEST(Limits, WithNoCpuInCommonCanNeverBeMet) {
  EXPECT_THAT(error_of([] { tighten({{0, 1}}, {{2}}); }), ::testing::HasSubstr("may only use 2"));
}

TEST(Precreate, ChangesOnlyWhatConcernsGpus) {
  Json config = Json::parse(R"({
    "process": {"env": ["A=1", "ROCR_VISIBLE_DEVICES=1", "ROCR_VISIBLE_DEVICES=0,1"], "rlimits": [18446744073709551615]},
    "mounts": [{"source": "/dev/dri/card1"}, {"source": "/dev/kfd"}, {"source": "/dev/driver"}],
    "hooks": {"prestart": [{"path": "/theirs"}, {"path": "/x/gpuslot-hook", "args": ["h", "prestart", "--gpu", "any"]}]},
    "linux": {"devices": [{"major": 10, "minor": 229}, {"major": 226, "minor": 128}, {"major": 240, "minor": 0}],
              "resources": {"devices": [{"allow": false}, {"allow": true, "major": 226}]}}})");
  Acquired held{inventory_of(cards(2)), {1}, {.id = "token", .needs = {{"any"}}}};
  held.lease.held.gpus = {held.inventory.gpus[1].id};
  rewrite_for_lease(config, ContainerConfig::parse(config), held, {});

  const ContainerConfig read = ContainerConfig::parse(config);
  EXPECT_EQ(read.requests, Strings{"0000:02:00.0"});
  EXPECT_EQ(read.mount_sources, Strings{"/dev/driver"});
  EXPECT_EQ(read.devices, (std::vector<DeviceNumber>{{10, 229}, {240, 0}, {226, 136}, {226, 9}}));
  EXPECT_TRUE(read.may_open({226, 136}) && !read.may_open({226, 128}));
  EXPECT_EQ(read.env.at("A") + read.env.at("ROCR_VISIBLE_DEVICES"), "10");
  EXPECT_EQ(config["process"]["env"].size(), read.env.size());
  EXPECT_EQ(config["process"]["rlimits"].dump(), "[18446744073709551615]");
  EXPECT_EQ(config["hooks"]["prestart"][1].dump(), R"({"path":"/theirs"})");
}

TEST(Variables, WhichOnesLeaveNoGpu) {
  const Inventory inventory = inventory_of(cards(3, [](Card& card, unsigned index) { card.unique_id = 0xa0 + index; }));
  const std::string rocr = "ROCR_VISIBLE_DEVICES";
  const std::string hip = "HIP_VISIBLE_DEVICES";
  const std::string cuda = "CUDA_VISIBLE_DEVICES";
  const std::vector<std::tuple<Selection, Variables, std::string>> cases{
      {{1}, {{rocr, "0,1,2"}}, ""},
      {{1}, {{rocr, "1"}}, rocr},
      {{1}, {{rocr, "1,0"}}, rocr},
      {{1}, {{rocr, ""}}, rocr},
      {{1}, {{hip, "-1"}}, hip},
      {{1}, {{cuda, "1"}}, cuda},
      {{1}, {{"ZE_AFFINITY_MASK", "1"}}, ""},
      {{1}, {{rocr, "GPU-00000000000000A1"}}, ""},
      {{1}, {{rocr, "GPU-00000000000000a0"}}, rocr},
      {{1, 2}, {{rocr, "1"}}, ""},
      {{1, 2}, {{rocr, "1"}, {hip, "1"}}, hip},
  };
  for (const auto& [gpus, given, name] : cases)
    EXPECT_EQ(hiding_variable(inventory, gpus, given, false), name) << ::testing::PrintToString(given);
  EXPECT_EQ(hiding_variable(inventory, {1}, {{cuda, "1"}}, true), "");
}

TEST(Autopkgtest, ItsOwnVariablesInEachSpelling) {
  EXPECT_EQ(autopkgtest_variables({"--env=A=1", "--env", "B=x=y", "C=1", "--en=A=2", "--", "podman", "--env=D=1"}),
            (Variables{{"A", "2"}, {"B", "x=y"}}));
  EXPECT_EQ(autopkgtest_variables({"--env=A", "--env"}), Variables{});
}

TEST(PassedNodes, BecomeARequestForTheirSlots) {
  const Inventory inventory = inventory_of(cards(3), "exclude: 03:00.0");
  const auto requests = [&](const PassedNodes& passed) { return call_for_nodes(inventory, passed).requests; };
  EXPECT_EQ(requests({.numbers = {{226, 136}}}), Strings{"slot1"});
  EXPECT_EQ(requests({.paths = {inventory.gpus[0].card->path}}), Strings{"slot0"});
  EXPECT_EQ(requests({.paths = {"/dev/dri/renderD144", "/dev/dri/by-path"}}), Strings{});
  EXPECT_EQ(requests({.paths = {"/dev/dri"}}), Strings{"all"});
  EXPECT_EQ(call_for_nodes(inventory, {.numbers = {{226, 128}, {226, 144}}}).kept,
            (Strings{"/dev/dri/renderD144", "/dev/kfd"}));
}

}  // namespace
}  // namespace gpuslot::testing
