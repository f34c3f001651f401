#include "hooks/rewrite.hpp"

#include "confine/limits.hpp"
#include "hardware/vendor.hpp"
#include "hooks/passed_nodes.hpp"
#include "hooks/vendor_hook.hpp"
#include "inventory/access.hpp"
#include "leases/table.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

void remove_entries(Json& list, const std::function<bool(const Json&)>& unwanted) {
  if (!list.is_array()) list = Json::array();
  std::erase_if(list.get_ref<Json::array_t&>(), unwanted);
}

/// Returns the mounts that bring in these nodes. A mount of a whole directory of GPU nodes is narrowed to one mount for
/// each node.
std::vector<Json> mounts_of_nodes(const Json& mounts, const std::vector<Node>& nodes) {
  std::vector<Json> found;
  for (const Node& node : nodes) {
    for (const Json& mount : mounts) {
      const std::string source = text_member(mount, "source");
      if (source == node.path) found.push_back(mount);
      if (source != dirname(node.path) || !contains(gpu_directories(), source)) continue;
      Json& narrowed = found.emplace_back(mount);
      narrowed["source"] = node.path;
      narrowed["destination"] = fmt::format("{}/{}", text_member(mount, "destination"), basename(node.path));
    }
  }
  return found;
}

/// Takes out every GPU node, whether from CDI or passed by hand, and puts each leased node back once, since rootless
/// runc fails on a node that comes twice. The kept nodes stay as they were passed.
void rewrite_nodes(Json& config, const ContainerConfig& read, const Acquired& held) {
  const std::vector<Node> leased = container_nodes(held.inventory, held.gpus);
  const std::vector<Node> kept =
      without(kept_nodes(held.inventory, read), [&](const Node& node) { return contains(leased, node); });
  Strings places = gpu_directories();
  std::vector<DeviceNumber> numbers;  // of the GPU nodes whose major is not in gpu_majors
  for (const Gpu& gpu : held.inventory.gpus) {
    for (const auto* nodes : {&gpu.control, &gpu.compute, &gpu.vfio_devices}) {
      for (const Node& node : *nodes) {
        add_once(places, node.path);
        if (!contains(gpu_majors(), node.number.major)) add_once(numbers, node.number);
      }
    }
  }
  const auto is_gpu_path = [&](const std::string& path) {
    return std::ranges::any_of(places, [&](const std::string& place) { return is_within(path, place); });
  };
  const auto is_gpu_number = [&](const Json& entry) {
    const auto is_number = [&](const DeviceNumber& number) {
      return member(entry, "major") == number.major && member(entry, "minor") == number.minor;
    };
    return member(entry, "type") != "b" && std::ranges::none_of(kept, is_number, &Node::number) &&
           (contains(gpu_majors(), member(entry, "major")) || std::ranges::any_of(numbers, is_number));
  };
  const std::vector<Json> kept_mounts = mounts_of_nodes(member(config, "mounts"), kept);
  remove_entries(config["mounts"], [&](const Json& mount) { return is_gpu_path(text_member(mount, "source")); });
  for (const Json& mount : kept_mounts) config["mounts"].push_back(mount);
  Json& section = config["linux"];
  remove_entries(section["devices"], is_gpu_number);
  remove_entries(section["resources"]["devices"],
                 [&](const Json& rule) { return member(rule, "allow") == true && is_gpu_number(rule); });
  for (const Node& node : leased) {
    const auto [major, minor] = node.number;
    section["devices"].push_back({{"path", node.path}, {"type", "c"}, {"major", major}, {"minor", minor}});
    section["resources"]["devices"].push_back(
        {{"allow", true}, {"type", "c"}, {"major", major}, {"minor", minor}, {"access", "rwm"}});
  }
}

/// Sets the variables in `exact`, and removes those that came from the spec. The CDI devices may have added the
/// variables of slots that a container inside a job then did not get.
void rewrite_env(Json& env, const Environment& exact, const Strings& from_spec) {
  remove_entries(env, [&](const Json& entry) {
    const std::string& text = entry.get_ref<const std::string&>();
    return exact.contains(text.substr(0, text.find('='))) || contains(from_spec, text);
  });
  for (const auto& [name, value] : exact) {
    if (value) env.push_back(fmt::format("{}={}", name, *value));
  }
}

}  // namespace

void rewrite_for_lease(Json& config, const ContainerConfig& read, const Acquired& held, const Strings& from_spec) {
  rewrite_nodes(config, read, held);
  rewrite_env(config["process"]["env"], container_variables(held.inventory, held.gpus, read, held.lease.needs.vram),
              from_spec);
  choose_vendor_hooks(config["hooks"], held.lease.held.gpus);
  // Should the lease lapse before prestart takes it over, prestart must get the same GPUs, from the same job.
  const Strings gpus = mapped(held.lease.held.gpus, [](const GpuId& id) { return id.str(); });
  if (!held.lease.nesting.parent.empty()) config["annotations"][job_annotation] = held.lease.nesting.parent;
  for (const HookCall& call :
       {HookCall{"prestart", gpus, held.lease.id, read.kept}, HookCall{"poststop", {}, held.lease.id}}) {
    Json& entries = config["hooks"][call.stage];
    remove_entries(entries, is_our_hook);
    entries.insert(entries.begin(), call.entry(read.hook_path));
  }
}

void rewrite_limits(Json& config, const Limits& limits) {
  Json& resources = config["linux"]["resources"];
  const Json& own_memory = member(member(resources, "memory"), "limit");
  const Limits own{parse_cpus(text_member(member(resources, "cpu"), "cpus")).value_or(CpuSet{}),
                   own_memory.is_number_unsigned() ? own_memory.get<std::uint64_t>() : 0};
  const Limits both = tighten(limits, own);
  if (!both.cpus.empty()) resources["cpu"]["cpus"] = format_cpus(both.cpus);
  if (both.memory != 0) resources["memory"]["limit"] = both.memory;
}

}  // namespace gpuslot
