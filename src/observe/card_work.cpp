#include "observe/card_work.hpp"

#include "hardware/vendor.hpp"
#include "policy/actions.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

namespace {

constexpr Duration time_for_anothers_look = std::chrono::seconds(5);

}  // namespace

WorkSigns (*read_work_by_library)(const GpuRefs&) = nullptr;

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

WorkSigns read_card_work(const Inventory& inventory, const Gpu& gpu) {
  if (std::string obstacle = why_work_never_shows(gpu); !obstacle.empty()) return {std::move(obstacle)};
  if (is_card_asleep(gpu)) {
    // The card may have woken, worked and gone back to sleep since the last look.
    const auto awake =
        parse_number<std::uint64_t>(read_attribute(gpu.sysfs + "/power/runtime_active_time").value_or(""));
    return {.counters = {{"awake", {awake.value_or(0)}}}};
  }
  const Vendor& vendor = vendor_of(gpu);
  const auto read_signs = vendor.use_needs_library ? read_work_by_library : vendor.read_work;
  if (read_signs == nullptr) return {"it takes the service to read that"};
  try {
    return read_signs(mapped(inventory.find({gpu.id.card()}), [&](std::size_t part) { return &inventory.gpus[part]; }));
  } catch (const std::exception& error) {
    return {error.what()};
  }
}

WorkSigns read_card_work_sparingly(const Inventory& inventory, const Gpu& gpu) {
  const std::string path = fmt::format("{}/{}", paths::work, gpu.id.card().str());
  const Fd file = open_path(path, O_RDWR | O_CREAT, 0600);
  const FileLock lock(file, time_for_anothers_look);
  if (!lock) return {"its driver does not answer"};
  const std::string text = read_all(file.get(), path, mebibyte);
  const auto read_last = [&] { return text.empty() ? WorkSigns{} : parse_json(text, path).get<WorkSigns>(); };
  WorkSigns signs = attempt("read a card's last signs of work", read_last).value_or(WorkSigns{});
  const Duration now = uptime();
  if (signs.time && now < *signs.time + shortest_measure) return signs;
  signs = read_card_work(inventory, gpu);
  signs.time = now;
  attempt("note a card's signs of work", [&] {
    const std::string noted = dump_json(signs);
    check(pwrite(file.get(), noted.data(), noted.size(), 0), "write", path);
    check(ftruncate(file.get(), std::ssize(noted)), "truncate", path);
  });
  return signs;
}

}  // namespace gpuslot
