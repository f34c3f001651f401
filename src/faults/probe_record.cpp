#include "faults/probe_record.hpp"

#include "faults/marking.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(BuiltinRecord, passed_with, does_work, tried_with, problem)
GPUSLOT_JSON_FIELDS(ProbeRecord, builtin, command, passed_on, failed_on)

namespace {

constexpr int probes_format = 1;
/// Raise this whenever a vendor's probe asks something new of its driver. The probe must then pass again before its
/// failures count.
constexpr int builtin_revision = 1;

/// Returns whether the GPU gets the operator's probe for all vendors. A probe that is configured for one vendor does
/// not count, as it is surely meant for that vendor's cards.
bool has_common_command(const HealthSettings& health, const Gpu& gpu) {
  return &health.probe_of(gpu) == &health.probe && !health.probe.empty() && !is_builtin(health.probe);
}

}  // namespace

BuiltinRecord ProbeRecord::builtin_on(const Gpu& gpu) const {
  const auto found = gpu.number ? builtin.find(std::to_string(*gpu.number)) : builtin.end();
  return found == builtin.end() ? BuiltinRecord{} : found->second;
}

void ProbeRecord::set_builtin(const Gpu& gpu, BuiltinRecord record) {
  if (gpu.number) builtin[std::to_string(*gpu.number)] = std::move(record);
}

bool ProbeRecord::is_misfit(const HealthSettings& health, const Gpu& gpu) const {
  return has_common_command(health, gpu) && command == health.probe && !passed_on.empty() &&
         !contains(passed_on, sort_of(gpu)) && contains(failed_on, sort_of(gpu));
}

Strings ProbeRecord::probe_of(const HealthSettings& health, const Gpu& gpu) const {
  return is_misfit(health, gpu) ? Strings{builtin_probe} : health.probe_of(gpu);
}

void ProbeRecord::note_command(const HealthSettings& health, const Gpu& gpu, bool passed) {
  if (!has_common_command(health, gpu)) return;
  if (command != health.probe) {
    command = health.probe;
    passed_on.clear();
    failed_on.clear();
  }
  add_once(passed ? passed_on : failed_on, sort_of(gpu));
}

bool ProbeRecord::is_command_untried(const Inventory& inventory, const Gpu& gpu) const {
  const HealthSettings& health = inventory.settings.health;
  const auto is_another_sort = [&](std::size_t other) {
    return has_common_command(health, inventory.gpus[other]) && sort_of(inventory.gpus[other]) != sort_of(gpu);
  };
  return has_common_command(health, gpu) && std::ranges::any_of(inventory.offered(), is_another_sort) &&
         (command != health.probe || !(contains(passed_on, sort_of(gpu)) || contains(failed_on, sort_of(gpu))));
}

std::string sort_of(const Gpu& gpu) { return gpu.vendor + (gpu.npu ? " NPU" : ""); }

std::string versions_for(const Gpu& gpu) {
  const std::string driver = basename(real_path(gpu.sysfs + "/driver").value_or(""));
  std::string text = fmt::format("probe {}, Linux {}, {}", builtin_revision,
                                 read_attribute("/proc/sys/kernel/osrelease").value_or(""), driver);
  // A module from outside the kernel's tree has these attributes.
  for (const char* name : {"version", "srcversion"}) {
    if (const auto value = read_attribute(fmt::format("/sys/module/{}/{}", driver, name))) text += " " + *value;
  }
  return text;
}

std::string versions_in_this_boot(const Gpu& gpu) { return fmt::format("{}, boot {}", versions_for(gpu), boot_id()); }

// As with the marks, the copy in /run is read first, since the disk may have been too full for the last change.
ProbeRecord load_probe_record() {
  for (const char* path : {paths::live_probes, paths::probes}) {
    const Json json = load_if_stored(path, probes_format);
    if (json.is_null()) continue;
    if (auto record = attempt("read where the probes have passed", [&] { return json.get<ProbeRecord>(); }))
      return *record;
  }
  return {};
}

void change_probe_record(const std::function<void(ProbeRecord&)>& change) {
  with_operator_lock([&] {
    ProbeRecord record = load_probe_record();
    change(record);
    Json json{{"format", probes_format}};
    json.update(Json(record));
    for (const char* path : {paths::live_probes, paths::probes})
      warn_on_error([&] { replace_from_reserve(path, dump_json(json, 2)); });
  });
}

}  // namespace gpuslot
