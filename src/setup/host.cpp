#include "setup/host.hpp"

#include <algorithm>

#include "admin/leave_fence.hpp"
#include "confine/guard.hpp"
#include "hardware/drm.hpp"
#include "hardware/vendor_tools.hpp"
#include "inventory/hook_call.hpp"
#include "inventory/store.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/installed.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr std::string_view last_good_header = "# gpuslot's last good configuration, format 1\n";

std::string read_config(const HostFiles& host) {
  auto text = host.read_whole(paths::config, largest_config);
  const std::string misnamed = dirname(paths::config) + "/config.yml";
  if (!text && host.resolve(misnamed)) throw Error(quote(misnamed) + " is not read; rename it to config.yaml");
  return text.value_or("");
}

std::optional<std::string> read_last_good(const HostFiles& host) {
  const auto text = host.read_whole(paths::last_good_config, 2 * largest_config);
  if (!text || !text->starts_with(last_good_header)) return std::nullopt;
  return text->substr(last_good_header.size());
}

}  // namespace

bool note_vendors_facts() {
  const std::vector<Gpu> gpus = discover(LiveFiles()).gpus;
  bool news = false;
  for (const VendorTools& vendor : vendor_tools()) {
    if (vendor.note_facts(gpus)) news = true;
  }
  return news;
}

bool refresh_vendors_specs(const Inventory& inventory) {
  bool news = false;
  for (const VendorTools& vendor : vendor_tools()) {
    if (vendor.refresh_spec(inventory.gpus)) news = true;
  }
  return news;
}

HostPlan plan_host(const HostFiles& host, const std::string& config_file) {
  const auto numbers = host.read_whole(paths::numbers, 16 * mebibyte);
  const std::vector<Gpu> remembered = numbers ? parse_remembered(*numbers) : std::vector<Gpu>{};
  HostPlan plan;
  try {
    plan.config_text = config_file.empty()
                           ? read_config(host)
                           : read_all(open_path(config_file, O_RDONLY).get(), quote(config_file), largest_config);
    plan.compiled =
        compile(parse_config(plan.config_text, config_file.empty() ? paths::config : config_file), host, remembered);
  } catch (const Error& error) {
    plan.config_error = error.what();
    const auto last_good = read_last_good(host);
    plan.usable = last_good.has_value();
    plan.config_text = last_good.value_or("");
    plan.compiled =
        compile(parse_config(plan.config_text, paths::last_good_config), host, remembered, OnMismatch::skip);
  }
  return plan;
}

HostPlan plan_this_host() {
  pass_guard();
  return seen_past_fence(with_nodes_checked(plan_host(LiveFiles())));
}

HostPlan seen_past_fence(HostPlan plan) {
  auto stored = inventory_behind_fence();
  if (!stored) return plan;
  for (Gpu& gpu : stored->gpus) {
    if (gpu.missing) continue;
    const Gpu card = describe_card(LiveFiles(), gpu.sysfs);
    gpu.pci_id = card.pci_id;
    gpu.local_cpus = card.local_cpus;
  }
  return {.compiled = {std::move(*stored)}, .is_stored = true};
}

HostPlan with_nodes_checked(HostPlan plan) {
  // One absent node would fail every request that lists it, `any` among them.
  for (Gpu& gpu : plan.compiled.inventory.gpus) {
    if (gpu.card && !exists(gpu.card->path)) gpu.card.reset();
    std::vector<Node> nodes = gpu.nodes();
    if (!gpu.control.empty()) {
      // Only the first control node is required. The GPU is still of some use without the other control nodes.
      nodes.push_back(gpu.control.front());
      std::erase_if(gpu.control, [](const Node& node) { return !exists(node.path); });
    }
    const auto absent =
        std::ranges::find_if(nodes, [](const Node& node) { return access(node.path.c_str(), F_OK) < 0; });
    if (absent == nodes.end()) continue;
    plan.compiled.warnings.push_back(
        fmt::format("{} counts as missing, as {} does not exist", gpu.id.str(), absent->path));
    gpu = as_missing(gpu);
  }
  return plan;
}

Inventory inventory_to_export(Strings& warnings) {
  HostPlan plan = plan_this_host();
  if (!plan.usable) throw Error(plan.config_error);
  warnings = std::move(plan.compiled.warnings);
  if (!plan.config_error.empty()) warnings.push_back(plan.config_error + ". Using the last good configuration");
  return std::move(plan.compiled.inventory);
}

SpecFiles spec_files() { return {installed_helper(hook_program), installed_data(paths::host_profile)}; }

std::string last_good_text(const std::string& config_text) { return std::string(last_good_header) + config_text; }

}  // namespace gpuslot
