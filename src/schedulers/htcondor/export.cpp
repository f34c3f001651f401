#include <algorithm>

#include "hardware/vendor.hpp"
#include "inventory/request.hpp"
#include "schedulers/htcondor/htcondor.hpp"
#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot::htcondor {
namespace {

std::string as_name(std::string text) {
  for (char& letter : text) letter = is_made_of({&letter, 1}, "") ? letter : '_';
  return text;
}

/// Returns HTCondor's id for a GPU, or "" if a job could not be pointed to that GPU.
std::string id_of(const Gpu& gpu, const std::vector<Gpu>& host) {
  if (gpu.missing || gpu.npu || gpu.vfio) return "";
  return gpu.host_index ? vendor_of(gpu).selector_name(gpu, host) : "DRM_" + as_name(gpu.id.str());
}

/// Quotes text for a ClassAd. For printable text, a ClassAd's quoting is that of JSON.
std::string string_literal(const std::string& text) { return Json(printable(text)).dump(); }

std::string ad_of(const Inventory& inventory, std::size_t index, const std::string& id) {
  const Gpu& gpu = inventory.gpus[index];
  // The starter hides from a job each NVIDIA card whose UUID is not the DeviceUuid of one of the job's GPUs. If one
  // DeviceUuid is undefined, the starter hides every card. From 24.0.14 it also builds CUDA's variable from these
  // UUIDs, and takes a MIG device's UUID as it is.
  const std::string uuid = id.starts_with("MIG-") || gpu.uuid.empty() ? id : gpu.uuid.substr(4);
  const std::vector<std::pair<std::string, std::string>> properties{
      {"id", id},
      {"DeviceName", gpu.model},
      {"DevicePciBusId", gpu.id.pci ? gpu.id.pci->str() : ""},
      {"DeviceUuid", uuid},
      {"Vendor", gpu.vendor},
      {"Architecture", gpu.arch},
      {"Slot", inventory.slots_of({index}).front()->name}};
  std::string ad = fmt::format("{}{}=[", parse_number<unsigned>(id) ? "GPU_" : "", as_name(id));
  for (const auto& [name, value] : properties) {
    if (!value.empty()) ad += fmt::format(" {}={};", name, string_literal(value));
  }
  // A job's gpus_minimum_memory and gpus_minimum_capability are matched against these two properties.
  if (gpu.vram != 0) ad += fmt::format(" GlobalMemoryMb={};", gpu.vram >> 20);
  if (!gpu.capability.empty()) ad += fmt::format(" Capability={};", gpu.capability);
  return ad + " ]\n";
}

}  // namespace

std::map<std::size_t, std::string> gpu_ids(const Inventory& inventory) {
  std::map<std::size_t, std::string> ids;
  for (const std::size_t gpu : inventory.offered()) {
    if (std::string id = id_of(inventory.gpus[gpu], inventory.gpus); !id.empty()) ids[gpu] = std::move(id);
  }
  return ids;
}

std::string inventory_ad(const Inventory& inventory, Strings& warnings) {
  const auto ids = gpu_ids(inventory);
  // The GPUs are sorted by vendor, as a runtime stops at the first name that is not its own.
  Selection gpus = gpus_for_schedulers(inventory);
  std::ranges::stable_sort(gpus, {}, [&](std::size_t gpu) { return vendor_order(inventory.gpus[gpu]); });
  Strings detected;
  std::string ads;
  for (const std::size_t gpu : gpus) {
    if (ids.contains(gpu)) {
      detected.push_back(ids.at(gpu));
      ads += ad_of(inventory, gpu, ids.at(gpu));
    } else {
      warnings.push_back(fmt::format("{}{}; leaving it out", inventory.describe({gpu}),
                                     inventory.gpus[gpu].missing ? " is missing" : " has no UUID yet"));
    }
  }
  // A GPU that is offline when the startd starts can never come back, so the empty OfflineGPUs overrides the knob at
  // that time. The comma keeps a lone index from being read as a count.
  const bool is_number = detected.size() == 1 && parse_number<unsigned>(detected[0]);
  return fmt::format("DetectedGPUs={}\nOfflineGPUs=\"\"\n{}",
                     string_literal(join(detected, ", ") + (is_number ? "," : "")), ads);
}

std::string configuration(const Inventory& inventory, const std::string& program, const std::string& wrapper) {
  if (!is_made_of(program + wrapper, "/_-+.")) throw Error("HTCondor cannot run a program at " + quote(program));
  // The pattern /CUDA// never matches. Without a pattern, HTCondor would keep only the digits of CUDA's UUIDs.
  Strings variables;
  for (const Vendor& vendor : vendors()) {
    const bool is_here = std::ranges::find(inventory.gpus, vendor.name, &Gpu::vendor) != inventory.gpus.end();
    if (is_here && !vendor.selector.empty()) variables.push_back(vendor.selector + "=/CUDA//");
  }
  if (variables.empty()) variables.emplace_back("CUDA_VISIBLE_DEVICES=/CUDA//");  // HTCondor's own default
  const bool mixed = variables.size() > 1;
  // With overwrite_knob off, nothing else sets NVIDIA_VISIBLE_DEVICES, which NVIDIA's container runtime reads.
  if (!mixed && variables[0].starts_with("CUDA")) variables.emplace_back("NVIDIA_VISIBLE_DEVICES=/CUDA//");
  return join({"# From: gpuslot export htcondor --config",
               fmt::format("MACHINE_RESOURCE_INVENTORY_GPUs = {} export htcondor", program),
               "ENVIRONMENT_FOR_AssignedGPUs = " + join(variables, " "),
               fmt::format("ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = {}", no_gpu),
               "# Or HTCondor 24.0.14 and later would overwrite CUDA_VISIBLE_DEVICES, which HIP reads too.",
               fmt::format("{} = false", overwrite_knob),
               "# It has a member's job lease its GPUs, so that no local holder gets them too.",
               // HTCondor gives every vendor's variable the same list, which only our wrapper takes apart.
               fmt::format("{}USER_JOB_WRAPPER = {}{}", mixed ? "" : "if ! defined USER_JOB_WRAPPER\n  ", wrapper,
                           mixed ? "" : "\nendif"),
               ""},
              "\n");
}

Strings split_ids(const std::string& ids) {
  std::string text(trim(ids));
  std::ranges::replace(text, ' ', ',');
  Strings found = split(text, ',');
  std::erase(found, "");
  return found;
}

Selection gpus_called(const Inventory& inventory, const std::string& ids) {
  const auto ours = gpu_ids(inventory);
  Selection gpus;
  for (const auto& id : split_ids(ids)) {
    // HTCondor's own discovery cuts a UUID down to eight digits.
    const bool is_short = id.size() == 12 && id.starts_with("GPU-");
    Selection found;
    for (const auto& [gpu, known] : ours) {
      if (is_short ? known.starts_with(id) : known == id) found.push_back(gpu);
    }
    if (found.size() != 1) throw Error("no slot has a GPU called " + quote(id.substr(0, 80)));
    add_once(gpus, found[0]);
  }
  return gpus;
}

}  // namespace gpuslot::htcondor
