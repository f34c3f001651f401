#include "hardware/vendor.hpp"

#include <algorithm>

#include "sys/lists.hpp"
#include "sys/units.hpp"

namespace gpuslot {

std::string memory_text(std::uint64_t bytes) { return format_size(bytes) + " of its memory"; }

const Vendor& vendor_named(std::string_view name) {
  static const Vendor other{other_vendor};
  const auto found = std::ranges::find(vendors(), name, &Vendor::name);
  return found == vendors().end() ? other : *found;
}

std::size_t vendor_order(const Gpu& gpu) {
  return static_cast<std::size_t>(std::ranges::find(vendors(), gpu.vendor, &Vendor::name) - vendors().begin());
}

bool has_arch_prefix(std::string_view name) {
  return std::ranges::any_of(vendors(), [&](const Vendor& vendor) {
    return !vendor.arch_prefix.empty() && name.starts_with(vendor.arch_prefix);
  });
}

Duration time_for_libraries(const std::vector<Gpu>& gpus) {
  constexpr Duration for_each_card = std::chrono::seconds(5);
  std::vector<GpuId> cards;
  for (const Gpu& gpu : gpus) {
    if (vendor_of(gpu).use_needs_library) add_once(cards, gpu.id.card());
  }
  return for_each_card * (1 + std::max<std::ptrdiff_t>(std::ssize(cards), 1));
}

bool are_peers(const Gpu& one, const Gpu& other) {
  return one.host_index && other.host_index && one.vendor == other.vendor && vendor_of(one).opens_every_gpu;
}

const std::vector<unsigned>& gpu_majors() {
  static const auto majors = [] {
    std::vector<unsigned> all{drm_major, accel_major};
    for (const Vendor& vendor : vendors()) all.insert(all.end(), vendor.majors.begin(), vendor.majors.end());
    return all;
  }();
  return majors;
}

const Strings& gpu_directories() {
  static const auto directories = [] {
    Strings all{"/dev/dri", "/dev/accel"};
    for (const Vendor& vendor : vendors()) all.insert(all.end(), vendor.directories.begin(), vendor.directories.end());
    return all;
  }();
  return directories;
}

std::string first_indices(std::size_t count) {
  Strings indices;
  for (std::size_t index = 0; index < count; ++index) indices.push_back(std::to_string(index));
  return join(indices, ",");
}

}  // namespace gpuslot
