// Answers for the buffers and the memory regions of i915 and xe.
#include <drm/i915_drm.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <vector>

#include "drivers.hpp"

namespace standin {
namespace {

constexpr std::uint64_t local_size = 8ULL << 30;
constexpr std::uint64_t visible_size = 256 << 20;
constexpr std::uint32_t local_page_size = 64 << 10;

/// In the lab, only a discrete card has sensors.
bool is_discrete(const Client& client) { return !card_attribute(client.node, "hwmon/hwmon3/name").empty(); }

/// These drivers do not tell it in sysfs, so a card's memory is full while there is a file full-NODE.
std::uint64_t visible_free(const Client& client) { return has_state("full", client.node) ? 0 : visible_size; }

bool is_zero(const auto& words) {
  return std::ranges::all_of(words, [](auto word) { return word == 0; });
}

/// Returns the item's new length.
int list_i915_regions(const Client& client, const drm_i915_query_item& item) {
  if (item.query_id != DRM_I915_QUERY_MEMORY_REGIONS || item.flags != 0) return -EINVAL;
  const unsigned count = is_discrete(client) ? 2 : 1;
  const auto length =
      static_cast<int>(sizeof(drm_i915_query_memory_regions) + count * sizeof(drm_i915_memory_region_info));
  if (item.length == 0) return length;
  auto* list = at<drm_i915_query_memory_regions>(item.data_ptr);
  if (item.length < length || list->num_regions != 0 || !is_zero(list->rsvd)) return -EINVAL;
  list->num_regions = count;
  list->regions[0] = {.region = {I915_MEMORY_CLASS_SYSTEM, 0}};
  if (count == 1) return length;
  list->regions[1] = {
      .region = {I915_MEMORY_CLASS_DEVICE, 0}, .probed_size = local_size, .unallocated_size = local_size};
  // Debian 12's header has no names for these two.
  list->regions[1].rsvd1[0] = visible_size;
  list->regions[1].rsvd1[1] = visible_free(client);
  return length;
}

int query_i915(const Client& client, const drm_i915_query& call) {
  if (call.flags != 0) return EINVAL;
  for (auto& item : std::span(at<drm_i915_query_item>(call.items_ptr), call.num_items))
    item.length = list_i915_regions(client, item);
  return 0;
}

int create_i915_buffer(Client& client, drm_i915_gem_create_ext& call) {
  constexpr unsigned needs_cpu_access = 1;
  if ((call.flags & ~needs_cpu_access) != 0 || call.size == 0) return EINVAL;
  std::vector<unsigned> classes;
  if (call.extensions != 0) {
    const auto& list = *at<drm_i915_gem_create_ext_memory_regions>(call.extensions);
    if (list.base.name != I915_GEM_CREATE_EXT_MEMORY_REGIONS || list.base.next_extension != 0) return EINVAL;
    if (list.base.flags != 0 || !is_zero(list.base.rsvd) || list.pad != 0 || list.num_regions == 0) return EINVAL;
    const unsigned last_class = is_discrete(client) ? I915_MEMORY_CLASS_DEVICE : I915_MEMORY_CLASS_SYSTEM;
    for (const auto& region : std::span(at<drm_i915_gem_memory_class_instance>(list.regions), list.num_regions)) {
      if (region.memory_class > last_class || region.memory_instance != 0) return EINVAL;
      if (std::ranges::count(classes, region.memory_class) != 0) return EINVAL;
      classes.push_back(region.memory_class);
    }
  }
  if (call.flags == needs_cpu_access && classes.size() < 2) return EINVAL;
  call.size = (call.size + local_page_size - 1) / local_page_size * local_page_size;
  const auto buffer = std::make_shared<Buffer>(client.node, call.size, Place::host);
  if (buffer->memory() < 0) return errno;
  buffer->moves_when_pinned = !classes.empty() && classes[0] == I915_MEMORY_CLASS_DEVICE && visible_free(client) > 0;
  call.handle = client.add(buffer);
  return 0;
}

int give_i915_offset(const Client& client, drm_i915_gem_mmap_offset& call) {
  if (call.extensions != 0 || call.flags > I915_MMAP_OFFSET_FIXED) return EINVAL;
  if ((call.flags == I915_MMAP_OFFSET_FIXED) != is_discrete(client)) return ENODEV;
  return client.give_offset(call.handle, call.offset);
}

// Debian 12 has no header for xe.
struct XeQueryCall {
  __u64 extensions;
  __u32 query, size;
  __u64 data;
  std::array<__u64, 2> reserved;
};
struct XeMemoryRegion {
  __u16 mem_class, instance;
  __u32 min_page_size;
  __u64 total_size, used, cpu_visible_size, cpu_visible_used;
  std::array<__u64, 6> reserved;
};
struct XeCreateCall {
  __u64 extensions, size;
  __u32 placement, flags, vm_id, handle;
  __u16 cpu_caching;
  std::array<__u16, 3> pad;
  std::array<__u64, 2> reserved;
};
struct XeOffsetCall {
  __u64 extensions;
  __u32 handle, flags;
  __u64 offset;
  std::array<__u64, 2> reserved;
};

int query_xe(const Client& client, XeQueryCall& call) {
  constexpr unsigned memory_regions = 1;
  if (call.extensions != 0 || !is_zero(call.reserved) || call.query != memory_regions) return EINVAL;
  const unsigned count = is_discrete(client) ? 2 : 1;
  const auto size = static_cast<unsigned>(sizeof(__u64) + count * sizeof(XeMemoryRegion));
  if (call.size == 0) {
    call.size = size;
    return 0;
  }
  if (call.size != size) return EINVAL;
  const std::uint64_t used = visible_size - visible_free(client);
  const std::array<XeMemoryRegion, 2> regions{
      {{0, 0, page_size}, {1, 1, local_page_size, local_size, used, visible_size, used}}};
  *at<std::array<__u32, 2>>(call.data) = {count, 0};
  std::copy_n(regions.begin(), count, at<XeMemoryRegion>(call.data + sizeof(__u64)));
  return 0;
}

int create_xe_buffer(Client& client, XeCreateCall& call) {
  constexpr unsigned local = 2;
  constexpr unsigned defer_backing = 1;
  constexpr unsigned needs_visible = 4;
  constexpr unsigned write_combined = 2;
  const bool is_local = (call.placement & local) != 0;
  if (call.extensions != 0 || !is_zero(call.pad) || !is_zero(call.reserved) || call.handle != 0) return EINVAL;
  if (call.placement == 0 || call.placement > (is_discrete(client) ? 3U : 1U) || call.flags > 7) return EINVAL;
  if (call.size == 0 || call.size % (is_local ? local_page_size : page_size) != 0) return EINVAL;
  if (call.cpu_caching == 0 || call.cpu_caching > write_combined) return EINVAL;
  if (is_local ? call.cpu_caching != write_combined : (call.flags & needs_visible) != 0) return EINVAL;
  if (call.vm_id != 0) return ENOENT;
  const Place place = is_local && (call.flags & defer_backing) == 0 ? Place::card : Place::host;
  if (place == Place::card && visible_free(client) == 0) return ENOMEM;
  const auto buffer = std::make_shared<Buffer>(client.node, call.size, place);
  if (buffer->memory() < 0) return errno;
  if (place == Place::card) buffer->clear();
  call.handle = client.add(buffer);
  return 0;
}

int give_xe_offset(const Client& client, XeOffsetCall& call) {
  if (call.extensions != 0 || call.flags != 0 || !is_zero(call.reserved)) return EINVAL;
  return client.give_offset(call.handle, call.offset);
}

}  // namespace

int answer_i915(Client& client, unsigned long request, void* call) {
  switch (request) {
    case DRM_IOCTL_I915_GEM_THROTTLE:
      return has_state("wedged", client.node) ? EIO : 0;
    case DRM_IOCTL_I915_QUERY:
      return query_i915(client, as<drm_i915_query>(call));
    case DRM_IOCTL_I915_GEM_CREATE_EXT:
      return create_i915_buffer(client, as<drm_i915_gem_create_ext>(call));
    case DRM_IOCTL_I915_GEM_MMAP_OFFSET:
      return give_i915_offset(client, as<drm_i915_gem_mmap_offset>(call));
    default:
      return EINVAL;
  }
}

int answer_xe(Client& client, unsigned long request, void* call) {
  switch (request) {
    case DRM_IOWR(DRM_COMMAND_BASE + 0, XeQueryCall):
      return query_xe(client, as<XeQueryCall>(call));
    case DRM_IOWR(DRM_COMMAND_BASE + 1, XeCreateCall):
      return create_xe_buffer(client, as<XeCreateCall>(call));
    case DRM_IOWR(DRM_COMMAND_BASE + 2, XeOffsetCall):
      return give_xe_offset(client, as<XeOffsetCall>(call));
    default:
      return EINVAL;
  }
}

}  // namespace standin
