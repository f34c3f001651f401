#include "hardware/discovery.hpp"

#include <gmock/gmock.h>

#include "hosts.hpp"

namespace gpuslot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Strings summary(const HostFiles& host) {
  return mapped(discover(host).gpus, [](const Gpu& gpu) {
    return join({gpu.id.str(), gpu.vendor, gpu.arch, gpu.render.value().path.substr(9),
                 gpu.card ? gpu.card->path.substr(9) : "-", gpu.host_index ? std::to_string(*gpu.host_index) : "-"},
                " ");
  });
}

TEST(Discovery, ListsInPciOrderWithKfdsIndex) {
  EXPECT_THAT(summary(host_with({{.pci = "10000:01:00.0", .gfx = 100302},
                                 {"0000:0c:00.0", 129},
                                 {.pci = "0000:00:02.0", .render = 130, .gfx = 0}})),
              ElementsAre("0000:00:02.0 intel  renderD130 card3 -", "0000:0c:00.0 amd gfx90a renderD129 card2 1",
                          "10000:01:00.0 amd gfx1032 renderD128 card1 0"));
}

TEST(Discovery, IndexIsNumericNodeOrder) {
  const Discovered found = discover(host_with(cards(12)));
  for (unsigned index = 0; index < 12; ++index) EXPECT_EQ(found.gpus.at(index).host_index, index);
}

TEST(Discovery, UuidTakesAllSixtyFourBits) {
  const Discovered found =
      discover(host_with({{"0000:01:00.0", 128, 0xf0aa140f9a5f9e31}, {"0000:02:00.0", 129, 0x84c}}));
  EXPECT_EQ(found.gpus.at(0).uuid, "GPU-f0aa140f9a5f9e31");
  EXPECT_EQ(found.gpus.at(1).uuid, "GPU-000000000000084c");
}

TEST(Discovery, OnlyThePartitionsThatKfdNamesCount) {
  EXPECT_THAT(summary(host_with({{.pci = "0000:05:00.0", .partitions = 2}})),
              ElementsAre("0000:05:00.0/0 amd gfx90a renderD128 - 0", "0000:05:00.0/1 amd gfx90a renderD129 - 1"));
}

TEST(Discovery, VirtualFunctionsAreNotPartitions) {
  EXPECT_THAT(summary(host_with({{"0000:05:02.0"}, {.pci = "0000:05:02.1", .render = 136, .partitions = 2}})),
              ElementsAre("0000:05:02.0 amd gfx90a renderD128 card1 0", "0000:05:02.1/0 amd gfx90a renderD136 - 1",
                          "0000:05:02.1/1 amd gfx90a renderD137 - 2"));
}

TEST(Discovery, AnUnreadableKfdNodeKeepsItsIndex) {
  CapturedFiles host = host_with(cards(2));
  host.files[kfd_node(1)] = "";
  EXPECT_THAT(summary(host), ElementsAre("0000:01:00.0 amd  renderD128 card1 -", HasSubstr("renderD136 card9 1")));
  EXPECT_THAT(discover(host).warnings, ElementsAre(HasSubstr("KFD node 1 cannot be read")));
}

TEST(Discovery, AnOldKernelHasFewKeys) {
  CapturedFiles host = host_with(cards(1));
  host.files[kfd_node(1)] = std::string("simd_count 256\nlocation_id 256\ndrm_render_minor 128\n\0\0", 54);
  EXPECT_THAT(summary(host), ElementsAre("0000:01:00.0 amd  renderD128 card1 0"));
}

TEST(Discovery, OtherDrmDevices) {
  CapturedFiles host;
  add_node(host, "/sys/devices/pci0000:00/0000:02:00.0", "card", 0);
  add_node(host, "/sys/devices/platform/vgem", "renderD", 128);
  add_node(host, "/sys/devices/platform/fb000000.gpu", "renderD", 129);
  add_node(host, "/sys/devices/pci0000:00/0000:00:04.0/virtio2", "renderD", 130);
  host.links["/sys/class/drm/renderD131"] = "/sys/devices/gone";
  host.links["/sys/class/drm/renderD129-x"] = "/sys/devices/gone";
  EXPECT_THAT(summary(host),
              ElementsAre("0000:00:04.0 other  renderD130 - -", "platform:fb000000.gpu other  renderD129 - -"));
  EXPECT_THAT(discover(host).warnings, ElementsAre(HasSubstr("renderD131")));
}

GpuKind kind_with(const Card& card, const Variables& files) {
  CapturedFiles host = host_with({card});
  for (const auto& [name, text] : files) host.files[fmt::format("{}/{}", directory_of(card), name)] = text;
  return discover(host).gpus.at(0).kind;
}

TEST(Discovery, AnIntegratedRadeonTakesTwoSigns) {
  const Variables::value_type north_bridge{"hwmon/hwmon6/in1_label", std::string("vddnb\n\0\0", 8)};
  const Variables::value_type little{"mem_info_vram_total", "4294967296"};
  const Variables::value_type much{"mem_info_vram_total", "103079215104"};
  const auto radeon = [](unsigned gfx) { return Card{.pci = "0000:64:00.0", .gfx = gfx}; };
  EXPECT_EQ(kind_with(radeon(110003), {north_bridge, little}), GpuKind::integrated);
  EXPECT_EQ(kind_with(radeon(110501), {north_bridge, much}), GpuKind::integrated);
  EXPECT_EQ(kind_with(radeon(130000), {north_bridge, little}), GpuKind::integrated) << "of an architecture to come";
  EXPECT_EQ(kind_with(radeon(110003), {}), GpuKind::unknown);
  EXPECT_EQ(kind_with(radeon(80003), {little, {"mem_info_vram_vendor", "unknown"}}), GpuKind::discrete) << "an RX 580";
  EXPECT_EQ(kind_with(radeon(90500), {}), GpuKind::discrete) << "a virtual function has few files";
}

TEST(Discovery, AnIntelGpuIsToldByMoreThanItsAddress) {
  const auto intel = [](const char* address) { return Card{.pci = address, .gfx = 0}; };
  EXPECT_EQ(kind_with(intel("0000:00:02.0"), {{"device", "0x9a49"}}), GpuKind::integrated);
  EXPECT_EQ(kind_with(intel("0000:00:02.0"), {{"device", "0x56a5"}}), GpuKind::discrete);
  EXPECT_EQ(kind_with(intel("0000:09:00.0"), {{"device", "0xffff"}, {"hwmon/hwmon2/name", "xe"}}), GpuKind::discrete);
  EXPECT_EQ(kind_with(intel("0000:09:00.0"), {{"device", "0x9a49"}}), GpuKind::unknown);
}

TEST(Discovery, Addresses) {
  EXPECT_EQ(GpuId::parse("0C:00.0/3").value().str(), "0000:0c:00.0/3");
  EXPECT_EQ(GpuId::parse("00000000:3B:00.0").value().str(), "0000:3b:00.0");
  for (const char* text : {"", "09:00", "09:20.0", "100:00.0", "09:00.8", "09:00.0/", "0:0:09:00.0", "-1:00.0"}) {
    EXPECT_FALSE(GpuId::parse(text)) << text;
  }
}

}  // namespace
}  // namespace gpuslot::testing
