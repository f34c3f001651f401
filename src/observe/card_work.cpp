#include "observe/card_work.hpp"

#include "hardware/vendor.hpp"
#include "sys/file.hpp"

namespace gpuslot {

WorkSigns (*read_work_by_library)(const Gpu&) = nullptr;

std::string why_work_never_shows(const Gpu& gpu) {
  const Vendor& vendor = vendor_of(gpu);
  if (gpu.vfio) return "it is bound to vfio-pci";
  if (gpu.is_instance()) return fmt::format("its driver does not say how busy a {} is", vendor.partition_name);
  if (gpu.npu || (vendor.read_work == nullptr && !vendor.use_needs_library))
    return "its driver does not say how busy it is";
  return "";
}

bool may_fall_asleep(const Gpu& gpu) {
  return read_attribute(gpu.sysfs + "/power/control") == "auto" &&
         read_attribute(gpu.sysfs + "/power/runtime_status") == "active";
}

bool is_card_asleep(const Gpu& gpu) {
  const auto power = read_attribute(gpu.sysfs + "/power/runtime_status");
  return power == "suspended" || power == "suspending";
}

WorkSigns read_card_work(const Gpu& gpu) {
  if (std::string obstacle = why_work_never_shows(gpu); !obstacle.empty()) return {std::move(obstacle)};
  if (is_card_asleep(gpu)) {
    // It may have woken, worked and gone back to sleep since the last look.
    const auto awake =
        parse_number<std::uint64_t>(read_attribute(gpu.sysfs + "/power/runtime_active_time").value_or(""));
    return {.counters = {{"awake", {awake.value_or(0)}}}};
  }
  const Vendor& vendor = vendor_of(gpu);
  const auto read_signs = vendor.use_needs_library ? read_work_by_library : vendor.read_work;
  if (read_signs == nullptr) return {"it takes the service to read that"};
  try {
    return read_signs(gpu);
  } catch (const std::exception& error) {
    return {error.what()};
  }
}

}  // namespace gpuslot
