#include "admin/unleased.hpp"

#include <poll.h>

#include "confine/cgroup.hpp"
#include "confine/guard.hpp"
#include "confine/membership.hpp"
#include "hardware/vendor.hpp"
#include "leases/table.hpp"
#include "schedulers/scheduler.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/installed.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr int exceptions_format = 1;
constexpr const char* runtime_units = "/run/systemd/system";

/// Returns the systemd service that must start before any process can be in this cgroup, or "".
std::string service_behind(const std::string& cgroup) {
  for (const auto& part : split(cgroup, '/')) {
    if (part.ends_with(".service")) return part;
    // systemd removes a user's slice when they log out.
    if (part.starts_with("user-") && part.ends_with(".slice"))
      return fmt::format("user-runtime-dir@{}.service", part.substr(5, part.size() - 11));
  }
  return "";
}

void write_drop_ins(const Strings& cgroups) {
  if (!exists(runtime_units)) return;
  const auto file_of = [](const std::string& directory) {
    return fmt::format("{}/{}/gpuslot-guard.conf", runtime_units, directory);
  };
  Strings wanted = mapped(cgroups, [](const std::string& cgroup) { return service_behind(cgroup) + ".d"; });
  std::erase(wanted, ".d");
  // `admit` runs before the service's own commands, and again after them for the cgroups that the service has made
  // meanwhile. "+" gives `admit` root's rights, and "-" lets the service start even if `admit` fails.
  const std::string text = fmt::format(
      "# Written by gpuslot setup, for unleased: deny.\n[Service]\nExecStartPre=-+\"{0}\" "
      "admit\nExecStartPost=-+\"{0}\" admit\n",
      own_program());
  bool has_changed = false;
  for (const auto& directory : list_directory(runtime_units)) {
    if (contains(wanted, directory)) continue;
    if (!remove_file(file_of(directory))) continue;
    rmdir(dirname(file_of(directory)).c_str());
    has_changed = true;
  }
  for (const auto& directory : wanted) {
    if (read_file(file_of(directory), mebibyte) == text) continue;
    make_directories(dirname(file_of(directory)));
    replace_file(file_of(directory), text);
    has_changed = true;
  }
  if (has_changed && !output_of({"systemctl", "daemon-reload"}))
    throw Error("systemd has not read the exceptions to the guard", "sudo systemctl daemon-reload");
}

/// Has the guard admit the holders that got their fences before there was a guard.
void admit_holders() {
  for (const Lease& lease : live_leases()) {
    if (lease.isolation != Isolation::fenced || cgroup_of(lease).empty()) continue;
    admit_cgroup_id(lease.cgroup_id);
    if (!live_lease(lease.id)) admit_cgroup_id(lease.cgroup_id, false);  // the lease has ended meanwhile
  }
}

}  // namespace

bool drives_a_display(const Gpu& gpu) {
  const std::string cards = gpu.sysfs + "/drm/";
  for (const auto& card : list_directory(cards)) {
    for (const auto& connector : list_directory(cards + card)) {
      if (connector.starts_with(card + "-") &&
          read_attribute(fmt::format("{}{}/{}/status", cards, card, connector)) == "connected")
        return true;
    }
  }
  return false;
}

std::vector<Node> guarded_nodes(const Inventory& inventory) {
  const Selection offered = inventory.offered();
  std::vector<Node> guarded;
  std::vector<Node> open;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    std::vector<Node>& list = contains(offered, index) && !drives_a_display(gpu) ? guarded : open;
    for (const Node& node : gpu.nodes()) add_once(list, node);
  }
  return without(guarded, [&](const Node& node) { return contains(open, node); });
}

Strings excepted_cgroups(const Inventory& inventory) {
  Strings cgroups = inventory.settings.unleased_except;
  for (const Gpu& gpu : inventory.gpus) {
    for (const auto& daemon : vendor_of(gpu).daemons) add_once(cgroups, "system.slice/" + daemon);
  }
  for (const Scheduler& scheduler : schedulers()) {
    for (const auto& cgroup : scheduler.cgroups()) add_once(cgroups, cgroup);
  }
  return cgroups;
}

void admit_exceptions(const Inventory& inventory) {
  if (!inventory.settings.deny_unleased) return;
  std::vector<std::uint64_t> ids;
  for (const auto& cgroup : excepted_cgroups(inventory)) {
    const std::string directory = cgroup_directory("/" + cgroup);
    // A missing cgroup is made now, since whoever wants it later takes the one that is there. The cgroups of services
    // and scopes are left for systemd to make: a scheduler's daemon would not ask for a scope whose cgroup exists.
    const bool is_a_units = cgroup.find(".service") != std::string::npos || cgroup.find(".scope") != std::string::npos;
    if (!is_a_units && !cgroup.starts_with("user.slice/"))
      attempt("make an excepted cgroup", [&] { make_directories(directory); });
    if (const std::uint64_t id = version_of(directory.c_str()).inode) ids.push_back(id);
  }
  const Json earlier = load_if_stored(paths::guard_exceptions, exceptions_format);
  for (const Json& id : member(earlier, "ids")) {
    if (id.is_number_unsigned() && !contains(ids, id.get<std::uint64_t>())) admit_cgroup_id(id, false);
  }
  for (const std::uint64_t id : ids) admit_cgroup_id(id);
  replace_from_reserve(paths::guard_exceptions, dump_json({{"format", exceptions_format}, {"ids", ids}}));
}

void await_schedulers_scope() {
  constexpr Duration longest = std::chrono::seconds(20);
  if (std::getenv("MAINPID") == nullptr) return;  // systemd sets it for ExecStartPost
  const Duration deadline = uptime() + longest;
  for (const Scheduler& scheduler : schedulers()) {
    const auto is_ours = [](const std::string& cgroup) { return is_in_cgroup(getpid(), "/" + cgroup); };
    if (std::ranges::none_of(scheduler.cgroups(), is_ours)) continue;
    const auto is_due = [&] {
      const Strings scopes =
          without(scheduler.cgroups(), [](const std::string& each) { return !each.ends_with(".scope"); });
      return !scopes.empty() &&
             std::ranges::none_of(scopes, [](const std::string& each) { return exists(cgroup_directory("/" + each)); });
    };
    while (is_due() && uptime() < deadline) poll(nullptr, 0, 10);
  }
}

void apply_unleased(const Inventory& inventory) {
  if (!inventory.settings.deny_unleased) {
    if (!exists(paths::guard)) return;
    lift_guard();
    write_drop_ins({});
    return;
  }
  prepare_guard();
  warn_on_error([&] { write_drop_ins(excepted_cgroups(inventory)); });
  admit_exceptions(inventory);
  admit_holders();
  raise_guard(mapped(guarded_nodes(inventory), [](const Node& node) { return node.number; }));
  pass_guard();
}

}  // namespace gpuslot
