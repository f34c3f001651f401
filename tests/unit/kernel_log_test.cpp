#include "hardware/kernel_log.hpp"

#include <gmock/gmock.h>

namespace gpuslot {
namespace {

Gpu card_of(const char* vendor) {
  return {.id = {.pci = PciAddress::parse("0000:03:00.0")},
          .vendor = vendor,
          .sysfs = "/sys/devices/pci0000:00/0000:00:01.1/0000:03:00.0"};
}

/// A message that starts with a driver and an address has that device. NVIDIA's and the DRM core's name none.
std::vector<KernelRecord> records_of(const Strings& messages) {
  std::string text;
  for (const auto& message : messages) {
    const bool has_device = message.find(" 0000:") == message.find(' ');
    text += fmt::format(
        "3,7,1000,-;{}\n{}", message,
        has_device ? fmt::format(" SUBSYSTEM=pci\n DEVICE=+pci:{}\n", message.substr(message.find(' ') + 1, 12)) : "");
  }
  return parse_kernel_records(text);
}

std::string news_of(const char* vendor, const Strings& messages) {
  const auto records = records_of(messages);
  const CardNews news = read_news(records, card_of(vendor));
  return news.is_final           ? "given up"
         : news.fault != nullptr ? "fault"
         : news.reset != nullptr ? "resetting"
         : news.is_cured         ? "cured"
         : news.lacked_memory    ? "no memory"
                                 : "";
}

bool is_fatal(const char* vendor, const Strings& messages) { return news_of(vendor, messages) == "fault"; }

struct Message {
  const char* vendor;
  const char* text;
};

// The messages are as the drivers print them in public bug reports, with one address for all.
TEST(KernelLog, TheseTakeACardOut) {
  for (
      const Message& message : std::vector<Message>{
          {"amd", "amdgpu 0000:03:00.0: amdgpu: GPU reset(2) failed"},
          {"amd", "amdgpu 0000:03:00.0: amdgpu: GPU reset end with ret = -110"},
          {"amd", "amdgpu 0000:03:00.0: amdgpu: device lost from bus!"},
          {"amd", "amdgpu 0000:03:00.0: device lost from bus!"},
          {"amd", "amdgpu 0000:03:00.0: Unable to change power state from D3cold to D0, device inaccessible"},
          {"amd", "amdgpu 0000:03:00.0: not ready 65535ms after resume; giving up"},
          {"amd", "vfio-pci 0000:03:00.0: not ready 65535ms after bus reset; giving up"},
          {"intel", "xe 0000:03:00.0: [drm] *ERROR* Tile0: GT0: reset failed (-ETIMEDOUT)"},
          {"intel",
           R"(xe 0000:03:00.0: [drm] *ERROR* CRITICAL: Xe has declared device 0000:03:00.0 as wedged.\x0aIOCTLs)"},
          {"intel", "xe 0000:03:00.0: [drm] device wedged, needs recovery"},
          {"intel", "i915 0000:03:00.0: [drm] *ERROR* GT0: Failed to reset chip"},
          {"intel", "i915 0000:03:00.0: [drm:intel_gt_reset [i915]] *ERROR* Failed to reset chip"},
          {"nvidia", "NVRM: Xid (PCI:0000:03:00): 79, GPU has fallen off the bus."},
          {"nvidia", "NVRM: GPU 0000:03:00.0: GPU has fallen off the bus."},
          {"nvidia",
           R"(NVRM: The NVIDIA GPU 0000:03:00.0\x0aNVRM: (PCI ID: 10de:26b5) installed in this system has\x0aNVRM: fallen off the bus and)"},
          {"nvidia",
           "NVRM: Xid (PCI:0000:03:00): 154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"},
      }) {
    EXPECT_TRUE(is_fatal(message.vendor, {message.text})) << message.text;
  }
}

TEST(KernelLog, TheseAreOnlyEvidence) {
  for (const Message& message : std::vector<Message>{
           {"amd", "amdgpu 0000:03:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:32771)"},
           {"amd", "amdgpu 0000:03:00.0: amdgpu: ring gfx_0.0.0 timeout, signaled seq=9261, emitted seq=9264"},
           {"amd", "amdgpu 0000:03:00.0: amdgpu: Ring gfx_0.0.0 reset failed"},
           {"amd", "amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=REMOVE_QUEUE"},
           {"amd", "amdgpu 0000:03:00.0: [drm] device wedged, but recovered through reset"},
           {"amd", "amdgpu 0000:03:00.0: amdgpu:  Process device lost from bus pid 12755"},
           {"intel",
            "xe 0000:03:00.0: [drm] *ERROR* Tile0: GT0: GuC engine reset request failed on 0:0 because 0x00000000"},
           {"intel", "i915 0000:03:00.0: Resetting chip after gpu hang"},
           {"nvidia",
            "NVRM: Xid (PCI:0000:03:00): 13, pid='<unknown>', name=<unknown>, Graphics SM Warp Exception on (GPC 7"},
           {"nvidia", "NVRM: Xid (PCI:0000:03:00): 31, pid=9, name=): 79,, Ch 00000008"},
           {"nvidia", "NVRM: Xid (PCI:0000:04:00): 79, GPU has fallen off the bus."},
           {"amd", "NVRM: Xid (PCI:0000:03:00): 79, GPU has fallen off the bus."},
       }) {
    EXPECT_FALSE(is_fatal(message.vendor, {message.text})) << message.text;
  }
}

TEST(KernelLog, ALaterRecordCanCureAFault) {
  const std::string failed = "amdgpu 0000:03:00.0: amdgpu: GPU reset(2) failed";
  const std::string succeeded = "amdgpu 0000:03:00.0: amdgpu: GPU reset(3) succeeded!";
  EXPECT_FALSE(is_fatal("amd", {failed, succeeded}));
  EXPECT_TRUE(is_fatal("amd", {succeeded, failed}));
  EXPECT_TRUE(is_fatal("amd", {failed, "amdgpu 0000:03:00.0: amdgpu: GPU reset succeeded, trying to resume"}));
  EXPECT_FALSE(is_fatal(
      "nvidia",
      {"NVRM: Xid (PCI:0000:03:00): 119, pid=9, name=python, Timeout after 6s",
       "NVRM: Xid (PCI:0000:03:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"}));
}

TEST(KernelLog, OnlyAFatalErrorOfNvlinkGivesTheCardUp) {
  const auto news_at = [](const char* start, const char* severity) {
    return news_of("nvidia",
                   {fmt::format("NVRM: Xid (PCI:0000:03:00): {} {} XC0 i0 Link 04 (0x00000011)", start, severity)});
  };
  for (const char* start : {"149, NETIR_LINK_EVT", "149,NETIR_LINK_EVT ", "145, pid=7, name=python3, RLW_SRC_TRACK"}) {
    EXPECT_EQ(news_at(start, "Fatal"), "given up") << start;
    EXPECT_EQ(news_at(start, "Nonfatal"), "") << start;
  }
  EXPECT_EQ(news_at("145, pid=7, name=x, A Fatal XC0 , RLW_SRC_TRACK", "Nonfatal"), "");
}

TEST(KernelLog, ARecoveryActionThatIsNotKnownIsAFault) {
  Strings harmless;
  for (int action = 0; action < 40; ++action) {
    const auto text = fmt::format(
        "NVRM: Xid (PCI:0000:03:00): 154, GPU recovery action changed from 0x0 (None) to {:#x} (?)", action);
    if (!is_fatal("nvidia", {text})) harmless.push_back(std::to_string(action));
  }
  EXPECT_THAT(harmless, ::testing::ElementsAre("0", "3", "5"));
}

TEST(KernelLog, AFailedRecoveryThatNamesNoCardIsOfTheOneWhoseLinkHadTheError) {
  const std::string failed = "[drm:amdgpu_pci_slot_reset [amdgpu]] *ERROR* PCIe error recovery failed, err:-22";
  for (const std::string error :
       {"pcieport 0000:00:01.1: DPC: containment event, status:0x1f01 source:0x0000",
        "pcieport 0000:00:01.1: AER: Root Port link has been reset (0)",
        "amdgpu 0000:03:00.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible"}) {
    EXPECT_EQ(news_of("amd", {error, failed}), "given up") << error;
    EXPECT_EQ(news_of("amd", {error, "pcieport 0000:00:01.1: AER: device recovery successful", failed}), "") << error;
  }
  EXPECT_EQ(news_of("amd", {"pcieport 0000:00:03.1: DPC: containment event, status:0x1f01", failed}), "");
  EXPECT_EQ(news_of("amd", {"amdgpu 0000:03:00.0: PCIe Bus Error: severity=Correctable, type=Data Link Layer", failed}),
            "");
}

TEST(KernelLog, AHangWithRecoveryDisabledIsAFaultButNotTheDriversStart) {
  const std::string disabled = "amdgpu 0000:03:00.0: amdgpu: GPU recovery disabled.";
  const std::string started = "[drm] Initialized amdgpu 3.61.0 for 0000:03:00.0 on minor 0";
  EXPECT_EQ(news_of("amd", {disabled, started}), "cured");
  EXPECT_EQ(news_of("amd", {disabled, started, disabled}), "fault");
  EXPECT_EQ(
      news_of("amd", {"amdgpu 0000:03:00.0: amdgpu: VF is in an unrecoverable state. Runtime Services are halted."}),
      "given up");
}

TEST(KernelLog, OnlyTheXidsThatCallForAResetCount) {
  Strings fatal;
  for (int xid = 1; xid < 200; ++xid) {
    if (is_fatal("nvidia", {fmt::format("NVRM: Xid (PCI:0000:03:00): {}, pid=7", xid)}))
      fatal.push_back(std::to_string(xid));
  }
  EXPECT_EQ(join(fatal, " "), "46 48 62 64 74 79 95 110 119 120 136 140 143 155 156 158");
}

TEST(KernelLog, AHostWithoutMemoryIsNoFault) {
  EXPECT_EQ(news_of("nvidia", {"NVRM: GPU 0000:03:00.0: RmInitAdapter failed! (0x62:0x51:1941)"}), "no memory");
  EXPECT_EQ(news_of("nvidia", {"NVRM: GPU 0000:03:00.0: RmInitAdapter failed! (0x51:0x56:1500)"}), "fault");
}

TEST(KernelLog, AResetLastsUntilItsEndIsLogged) {
  const std::string card = "amdgpu 0000:03:00.0: amdgpu: ";
  const std::string begin = card + "GPU reset begin!";
  EXPECT_EQ(news_of("amd", {begin, card + "GPU reset succeeded, trying to resume"}), "resetting");
  EXPECT_EQ(news_of("amd", {begin, card + "GPU reset(1) succeeded!"}), "cured");
  EXPECT_EQ(news_of("amd", {begin, "amdgpu 0000:03:00.0: [drm] device wedged, but no recovery needed"}), "cured");
  EXPECT_EQ(news_of("amd", {begin, card + "GPU reset(1) failed"}), "fault");
  EXPECT_EQ(news_of("amd", {begin, card + "Bailing on TDR for s_job:2f, as another already in progress"}), "");
  EXPECT_EQ(news_of("amd", {begin, "amdgpu 0000:04:00.0: amdgpu: GPU reset(1) succeeded!"}), "resetting");
}

TEST(KernelLog, ADriverThatStartsAgainCuresItsOwnCard) {
  const std::string lost = "amdgpu 0000:03:00.0: amdgpu: PCIe error recovery failed, err:-22";
  EXPECT_EQ(news_of("amd", {lost, "[drm] Initialized amdgpu 3.49.0 20150101 for 0000:03:00.0 on minor 0"}), "cured");
  EXPECT_EQ(news_of("amd", {lost, "[drm] Initialized amdgpu 3.59.0 for 0000:04:00.0 on minor 1"}), "given up");
}

TEST(KernelLog, AFailedRecoveryOnTheBridgeCountsForTheCardsBelowIt) {
  const auto on = [](const char* bridge, const char* text) {
    return fmt::format("pcieport {}: AER: {}", bridge, text);
  };
  const char* ours = "0000:00:01.1";
  const char* another = "0000:00:02.1";
  const char* reset = "Root Port link has been reset (0)";
  const char* failed = "device recovery failed";
  const std::string cannot = "nvidia 0000:03:00.0: AER: can't recover (no error_detected callback)";
  EXPECT_EQ(news_of("nvidia", {on(ours, reset), on(ours, failed)}), "given up");
  EXPECT_EQ(news_of("nvidia", {cannot, on(ours, failed)}), "fault");
  EXPECT_EQ(news_of("nvidia", {on(ours, reset), on(ours, "device recovery successful"), on(ours, failed)}), "fault");
  EXPECT_EQ(news_of("nvidia", {on(ours, reset), on(ours, "device recovery successful")}), "");
  EXPECT_EQ(news_of("nvidia", {on(another, reset), on(another, failed)}), "");
  EXPECT_EQ(news_of("nvidia", {cannot, on(ours, failed), on(another, reset), on(another, failed)}), "fault");
  EXPECT_EQ(
      news_of("nvidia", {"pcieport 0000:00:01.1: Unable to change power state from D3cold to D0, device inaccessible"}),
      "");
}

TEST(KernelLog, WhatAProgramWritesDoesNotCount) {
  const auto records = parse_kernel_records(
      "12,7,2500,-,caller=T9;NVRM: Xid (PCI:0000:03:00): 79, a;b\nbroken\n DEVICE=+pci:0000:03:00.0\n");
  ASSERT_EQ(records.size(), 1U);
  EXPECT_EQ(std::tie(records[0].text, records[0].device, records[0].time),
            std::tuple("NVRM: Xid (PCI:0000:03:00): 79, a;b", "", Duration(2)));
  EXPECT_FALSE(is_about(records[0], card_of("nvidia")));
}

}  // namespace
}  // namespace gpuslot
