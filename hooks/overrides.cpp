#include "hooks/overrides.hpp"

#include "hooks/passed_nodes.hpp"
#include "inventory/access.hpp"
#include "inventory/request.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool lists_gpus(const std::string& name) {
  return std::ranges::any_of(vendors(), [&](const Vendor& vendor) { return contains(vendor.list_variables, name); });
}

/// Returns whether this list of GPUs may hide one of the container's `count` GPUs. A compute runtime stops at the first
/// entry that it does not have, and a fenced container counts its GPUs from 0.
bool may_hide_a_gpu(const std::string& value, std::size_t count) {
  return !(value + ",").starts_with(first_indices(count) + ",");
}

/// Returns how many of `count` GPUs a list leaves visible. An entry is an index below `count`, the start of a UUID, or
/// a tile as in "0.1". With `host_indices` the compute runtime sees all of the host's GPUs, so an index is the host's.
std::size_t count_listed(const std::string& list, const GpuRefs& gpus, std::size_t count, bool host_indices) {
  std::size_t listed = 0;
  for (const auto& piece : split(list, ',')) {
    const std::string entry = lower(trim(piece));
    const auto index = parse_number<unsigned>(entry.substr(0, entry.find('.')));
    const auto is_named = [&](const Gpu* gpu) {
      if (index) return host_indices ? gpu->host_index == index : *index < count;
      return !entry.empty() && (lower(gpu->uuid).starts_with(entry) || lower(gpu->own_uuid()).starts_with(entry));
    };
    if (std::ranges::none_of(gpus, is_named)) break;
    ++listed;
  }
  return std::min(listed, count);
}

Variables own_variables(const ContainerConfig& config, const Strings& from_spec) {
  Variables own;
  for (const auto& [name, value] : config.env_entries) {
    if (lists_gpus(name) && !contains(from_spec, fmt::format("{}={}", name, value))) own[name] = value;
  }
  return own;
}

std::string quote_entry(const std::string& name, const std::string& value) {
  return quote(fmt::format("{}={}", name, value).substr(0, 200));
}

}  // namespace

Strings variables_from_spec(const Inventory& stored, const Strings& requests) {
  const Inventory inventory = as_in_spec(stored);
  const Environment lists = longest_lists(inventory);
  Strings entries;
  for (const auto& request : requests) {
    const auto demand = if_possible([&] { return resolve_widely(inventory, {request}); });
    if (!demand) continue;
    for (const auto& [name, value] : advance_variables(inventory, *demand, lists))
      entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::string hiding_variable(const Inventory& inventory, const Selection& gpus, const Variables& given,
                            bool after_ours) {
  if (given.empty()) return "";
  const Reach reach = container_reach(inventory);
  const Environment ours = variables(inventory, gpus, reach);
  for (const Vendor& vendor : vendors()) {
    const GpuRefs own = without(mapped(gpus, [&](std::size_t gpu) { return &inventory.gpus[gpu]; }),
                                [&](const Gpu* gpu) { return gpu->vendor != vendor.name || gpu->npu; });
    if (own.empty()) continue;
    std::size_t count = own.size();
    for (const auto& name : vendor.list_variables) {
      const auto value = given.find(name);
      const auto exact = ours.find(name);
      if (value == given.end() || exact == ours.end() || exact->second == value->second) continue;
      // A runtime reads another vendor's list only if it has none of its own.
      const bool is_fallback = name != vendor.selector &&
                               contains(mapped(vendors(), [](const Vendor& each) { return each.selector; }), name);
      const auto own_list = ours.find(vendor.selector);
      if (is_fallback && after_ours && own_list != ours.end() && own_list->second) continue;
      const bool host_indices = reach == Reach::cooperative && vendor.opens_every_gpu && name == vendor.selector;
      const std::size_t listed = count_listed(value->second, own, count, host_indices);
      if (listed == 0) return name;
      if (name == vendor.selector) count = listed;  // the other lists count only the GPUs that the selector has left
    }
  }
  return "";
}

void require_visible_gpus(const Acquired& held, const ContainerConfig& config, const Strings& from_spec,
                          const std::optional<Testbed>& testbed) {
  const Selection gpus = visible_gpus(held.inventory, held.gpus, config);
  if (testbed) {
    // autopkgtest clears the container's own variables for each command.
    const std::string name = hiding_variable(held.inventory, gpus, testbed->variables, true);
    if (name.empty()) return;
    throw Error(fmt::format("{} from autopkgtest would hide {} from the tests, and they would skip",
                            quote_entry(name, testbed->variables.at(name)), held.inventory.describe(held.gpus)),
                fmt::format("drop --env={} from autopkgtest's arguments", name));
  }
  const Variables own = own_variables(config, from_spec);
  if (const std::string name = hiding_variable(held.inventory, gpus, own, false); !name.empty()) {
    throw Error(fmt::format("{} from the image or the command line would hide {} from `podman exec`",
                            quote_entry(name, own.at(name)), held.inventory.describe(held.gpus)),
                fmt::format("leave out --env, or if the image sets it, pass --unsetenv={}", name));
  }
}

Strings override_warnings(const Acquired& held, const ContainerConfig& config, const Strings& from_spec) {
  const Environment exact = container_variables(held.inventory, held.gpus, config);
  Strings warnings;
  for (const auto& [name, given] : config.env_entries) {
    const auto ours = exact.find(name);
    // Images set the toolkit's variable to "all" as a matter of course.
    const bool is_routine = name.starts_with("GPUSLOT_") || (given == "all" && !lists_gpus(name));
    if (ours == exact.end() || ours->second == given || is_routine ||
        contains(from_spec, fmt::format("{}={}", name, given)))
      continue;
    const bool hides = lists_gpus(name) && may_hide_a_gpu(given, held.gpus.size());
    if (lists_gpus(name) && !hides && container_reach(held.inventory) == Reach::fenced && !ours->second)
      continue;  // dropping this variable changes nothing
    std::string warning = fmt::format("{} from the image or the command line is {}", quote_entry(name, given),
                                      ours->second ? "replaced by " + quote(*ours->second) : "dropped");
    if (hides) {
      warning += fmt::format(
          ". `podman exec` still gets it, and may not see each leased GPU. Fix: remove it, or pass --unsetenv={}",
          name);
    }
    add_once(warnings, warning);
  }
  return warnings;
}

}  // namespace gpuslot
