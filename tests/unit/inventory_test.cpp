#include <gmock/gmock.h>

#include "hosts.hpp"
#include "inventory/access.hpp"
#include "inventory/store.hpp"

namespace gpuslot::testing {
namespace {

using ::testing::ElementsAre;

/// Sets up one host after another, with the numbers stored in between.
class Numbering : public ::testing::Test {
 protected:
  Strings set_up(const std::vector<Card>& hardware, const std::string& config = "") {
    const Compiled compiled = compile(parse_config(config, ""), host_with(hardware), parse_remembered(stored_));
    stored_ = remembered_text(compiled.remembered);
    return mapped(compiled.inventory.slots, [&](const Slot& slot) {
      const Gpu& gpu = compiled.inventory.gpus[slot.gpus[0]];
      return slot.name + " " + gpu.id.str() + (gpu.missing ? " missing" : "");
    });
  }

 private:
  std::string stored_ = remembered_text({});
};

TEST_F(Numbering, ALostCardKeepsItsNumberFromNewOnes) {
  set_up({{"0000:09:00.0"}, {"0000:0c:00.0", 129}});
  EXPECT_THAT(set_up({{"0000:0c:00.0"}, {"0000:01:00.0", 129}}),
              ElementsAre("slot0 0000:09:00.0 missing", "slot1 0000:0c:00.0", "slot2 0000:01:00.0"));
  EXPECT_THAT(set_up({{"0000:0c:00.0"}}, "exclude: [09:00.0, 01:00.0]"), ElementsAre("slot1 0000:0c:00.0"));
}

TEST_F(Numbering, ACardIsKnownByItsUuidWhenTheBusesShift) {
  const std::vector<Card> both{{"0000:09:00.0", 128, 1}, {"0000:0c:00.0", 129, 2}};
  set_up(both);
  EXPECT_THAT(set_up({{"0000:09:00.0", 128, 2}}),
              ElementsAre("slot0 platform:was-0000:09:00.0 missing", "slot1 0000:09:00.0"));
  EXPECT_THAT(set_up(both), ElementsAre("slot0 0000:09:00.0", "slot1 0000:0c:00.0"));
}

TEST_F(Numbering, AReplacementTakesTheNumberOfItsAddress) {
  set_up({{"0000:09:00.0", 128, 1}});
  EXPECT_THAT(set_up({{"0000:09:00.0", 128, 3}}), ElementsAre("slot0 0000:09:00.0"));
}

TEST_F(Numbering, ExcludingACardRenumbersNothing) {
  EXPECT_THAT(set_up(cards(3), "exclude: 01:00.0"), ElementsAre("slot0 0000:02:00.0", "slot1 0000:03:00.0"));
  EXPECT_THAT(set_up(cards(3), "exclude: 02:00.0"), ElementsAre("slot1 0000:03:00.0", "slot2 0000:01:00.0"));
}

TEST_F(Numbering, SplittingAndJoiningACardLosesNothing) {
  const auto split_first = cards(2, [](Card& card, unsigned index) { card.partitions = 2 - index; });
  const Strings whole = set_up(cards(2));
  const Strings parts = set_up(split_first);
  EXPECT_THAT(parts, ElementsAre("slot0 0000:01:00.0/0", "slot1 0000:02:00.0", "slot2 0000:01:00.0/1"));
  EXPECT_EQ(set_up(cards(2)), whole);
  EXPECT_EQ(set_up(split_first), parts);
}

TEST(Slots, MayNameACardOrSomeOfItsPartitions) {
  const Inventory inventory = inventory_of(cards(2, [](Card& card, unsigned) { card.partitions = 4; }),
                                           "slots: {card: 01:00.0, half: [02:00.0/0, 02:00.0/1]}");
  EXPECT_EQ(inventory.slots.at(0).gpus.size(), 4);
  EXPECT_EQ(resolve(inventory, {"02:00.0"}).gpus, inventory.slots.at(1).gpus);
  EXPECT_THAT(requests_for(inventory, resolve(inventory, {"half", "01:00.0/2"}).gpus),
              ElementsAre("0000:01:00.0/2", "half"));
}

TEST(Slots, LocalCpusAreSplitInWholeCores) {
  CapturedFiles host = host_with(cards(4, [](Card& card, unsigned index) { card.numa = index == 3 ? 1 : 0; }));
  for (unsigned cpu = 0; cpu < 16; ++cpu) {
    host.files["/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list"] =
        format_cpus({cpu % 8, cpu % 8 + 8});
  }
  const auto cpus_with = [&](const std::string& config) {
    return mapped(compile(parse_config(config, ""), host, {}).inventory.slots,
                  [](const Slot& slot) { return format_cpus(slot.limits.cpus); });
  };
  EXPECT_THAT(cpus_with("defaults: {cpus: local}"), ElementsAre("0,8", "1,9", "2-3,10-11", "4-7,12-15"));
  EXPECT_THAT(cpus_with("slots: {a: {gpus: 01:00.0, cpus: '0,8,99'}, b: {gpus: 02:00.0, cpus: local}}"),
              ElementsAre("0,8", "1-3,9-11"));
}

TEST(Grant, SelectorsByReach) {
  const std::vector<Card> hardware{{"0000:03:00.0", 128, 7},
                                   {"0000:02:00.0", 129, 7},
                                   {"0000:01:00.0", 130, 0xab},
                                   {.pci = "0000:04:00.0", .render = 131, .gfx = 0}};
  const auto script = [&](const Strings& requests, Reach reach, const std::string& config = "") {
    const Inventory inventory = inventory_of(hardware, config);
    Environment selectors = selector_variables(inventory, resolve(inventory, requests).gpus, reach);
    selectors.erase("GPU_DEVICE_ORDINAL");
    selectors.erase("ZE_AFFINITY_MASK");
    return shell_script(selectors);
  };
  EXPECT_EQ(script({"all"}, Reach::fenced),
            "export CUDA_VISIBLE_DEVICES=0,1,2\nunset HIP_VISIBLE_DEVICES\nunset ROCR_VISIBLE_DEVICES\n");
  EXPECT_EQ(script({"slot0", "slot3"}, Reach::fenced),
            "unset CUDA_VISIBLE_DEVICES\nexport HIP_VISIBLE_DEVICES=0\nexport ROCR_VISIBLE_DEVICES=0\n");
  EXPECT_EQ(script({"all"}, Reach::fenced, "selectors: all"),
            "unset CUDA_VISIBLE_DEVICES\nexport HIP_VISIBLE_DEVICES=0,1,2\nexport ROCR_VISIBLE_DEVICES=0,1,2\n");
  EXPECT_EQ(script({"slot0", "slot1"}, Reach::host),
            "export HIP_VISIBLE_DEVICES=0,1\nexport ROCR_VISIBLE_DEVICES=GPU-00000000000000ab,1\n");
  EXPECT_EQ(script({"slot3"}, Reach::fenced), "");
  EXPECT_EQ(script({"slot3"}, Reach::host), "export HIP_VISIBLE_DEVICES=''\nexport ROCR_VISIBLE_DEVICES=''\n");
  EXPECT_EQ(script({"slot0"}, Reach::host, "defaults: {env: {ROCR_VISIBLE_DEVICES: null}}"),
            "export HIP_VISIBLE_DEVICES=2\nunset ROCR_VISIBLE_DEVICES\n");
}

TEST(Grant, APoolPromisesOnlyWhatAllItsSlotsShare) {
  const Inventory inventory =
      inventory_of(cards(2), "defaults: {env: {A: 1}}\nslots: {a: {gpus: 01:00.0, env: {B: 2}}, b: 02:00.0}");
  EXPECT_EQ(advance_variables(inventory, resolve(inventory, {"any"}), longest_lists(inventory)),
            (Variables{{"A", "1"}, {"HIP_VISIBLE_DEVICES", "0,1"}, {"ROCR_VISIBLE_DEVICES", "0,1"}}));
}

TEST(Grant, ADeviceThatIsSureToGetSeveralGpusLeavesItsWorkersAChoice) {
  const Inventory inventory = inventory_of(cards(3));
  EXPECT_EQ(advance_variables(inventory, resolve(inventory, {"any-2"}), longest_lists(inventory)),
            (Variables{{"CUDA_VISIBLE_DEVICES", "0,1,2"}}));
}

TEST(Grant, OneSlotWithoutALimitLiftsIt) {
  const Inventory inventory =
      inventory_of(cards(2), "slots: {a: {gpus: 01:00.0, cpus: 1, memory: 1G}, b: {gpus: 02:00.0, cpus: 3}}");
  EXPECT_EQ(limits(inventory, {0, 1}).cpus, (CpuSet{1, 3}));
  EXPECT_EQ(limits(inventory, {0, 1}).memory, 0);
}

TEST(Grant, AFencedJobHasUuidsOnlyIfEachOfItsCardsHasItsOwn) {
  const Inventory inventory = inventory_of(cards(4,
                                                 [](Card& card, unsigned index) {
                                                   card.unique_id = std::array{0xaU, 0xbU, 0xbU, 0U}.at(index);
                                                 }),
                                           "selectors: all");
  const auto listed = [&](const Selection& gpus) {
    return variables(inventory, gpus, Reach::fenced_job)["ROCR_VISIBLE_DEVICES"];
  };
  EXPECT_EQ(listed({0}), "GPU-000000000000000a");
  EXPECT_EQ(listed({1}), "0");
  EXPECT_EQ(listed({0, 3}), "0,1");
}

TEST(Keys, JobsAreFencedUnlessTheConfigurationSaysOtherwise) {
  for (const auto& [config, fenced] : {std::pair("", true),
                                       {"jobs: {isolation: none}", false},
                                       {"isolation: cooperative", false},
                                       {"isolation: cooperative\njobs: {isolation: fenced}", true}})
    EXPECT_EQ(parse_inventory(inventory_text(inventory_of(cards(1), config))).settings.jobs.fenced, fenced) << config;
}

TEST(Keys, TheStoredInventoryKeepsWhatWasConfigured) {
  const Inventory read = parse_inventory(inventory_text(inventory_of(
      cards(1),
      "wait: 9s\nqueue: {per_user: 2}\ndefaults: {shares: 3, memory: 1G, time_limit: 1m, env: {A: b, C: null}}")));
  EXPECT_EQ(read.settings.wait, Duration(9000));
  EXPECT_EQ(read.settings.queue.per_user, 2U);
  const Slot& slot = read.slots.at(0);
  EXPECT_EQ(std::tuple(slot.shares, slot.limits.memory, slot.time_limit), std::tuple(3U, 1U << 30, Duration(60000)));
  EXPECT_EQ(slot.env, (Environment{{"A", "b"}, {"C", std::nullopt}}));
}

TEST(OperatorsNames, AllDoesNotHideAMistypedOne) {
  const Inventory inventory = inventory_of(cards(2));
  EXPECT_EQ(named_gpus(inventory, {"slot1", "all"}), (Selection{0, 1}));
  EXPECT_THROW(named_gpus(inventory, {"slto1", "all"}), Error);
}

}  // namespace
}  // namespace gpuslot::testing
