#include "claim.hpp"

#include "grants/acquire.hpp"
#include "observe/card.hpp"
#include "observe/readings.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "verify/judge.hpp"
#include "work.hpp"

namespace gpuslot::suite {
namespace {

/// A scheduler may name a job's GPUs by variables alone.
void leave_unselected(const Inventory& inventory, Strings& reasons) {
  for (const Vendor& vendor : vendors()) {
    const auto is_set = [](const std::string& name) { return std::getenv(name.c_str()) != nullptr; };
    if (std::ranges::none_of(vendor.list_variables, is_set)) continue;
    const Strings words{std::string(vendor.name)};
    const ChildResult asked = Child([&](const Channel& /*parent*/) { return inspect(words); }).finish(step_deadline());
    const Inspection offered = parse_inspection(asked.output).value_or(Inspection{});
    for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
      const Gpu& gpu = inventory.gpus[index];
      if (gpu.vendor != vendor.name || gpu.npu || !reasons[index].empty()) continue;
      const std::string name = vendor_tools()[vendor_order(gpu)].runtime_name(gpu);
      const auto offers_it = [&](const RuntimeView& view) {
        return view.obeys_variables &&
               std::ranges::any_of(view.gpus, [&](const Strings& names) { return contains(names, name); });
      };
      if (std::ranges::none_of(offered.views, offers_it))
        reasons[index] = "the caller's variables do not select it: " + join(vendor.list_variables, ", ");
    }
  }
}

void leave_used(const Inventory& inventory, Strings& reasons) {
  const Selection wanted = without(inventory.offered(), [&](std::size_t gpu) { return !reasons[gpu].empty(); });
  VendorUsage usage;
  // A library lists no process that has ended, but may give its pid in another namespace.
  for (const GpuUse& use : find_use(inventory, wanted, {ask_libraries, false, UseSearch::Depth::all}, usage)) {
    if (use.from_library || !is_ending(use.pid)) reasons[use.gpu] = "it is in use: a process has " + use.what;
  }
  if (is_real_root() && in_first_pid_namespace()) return;
  // From here not every process can be seen. An idle card has up to 0.7 GiB in use.
  const Readings readings = take_readings(inventory);
  for (const std::size_t gpu : wanted) {
    const Reading& reading = readings.at(inventory.gpus[gpu].id.card());
    if (reasons[gpu].empty() && reading.memory_used > 1024.0 * mebibyte + reading.memory_total.value_or(0) / 100)
      reasons[gpu] = "it may be in use, as more than 1 GiB of its memory is taken";
  }
}

}  // namespace

HostLeases::HostLeases() {
  if (!exists(paths::run)) return;
  refusal_ = "this host's gpuslot is not set up, or does not serve this user";
  const auto stored = attempt(load_stored_inventory);
  if (!stored || !attempt([&] { table_.emplace(Table::Access::change); })) return;
  // Its own words would name the holder.
  refusal_ = "this host's gpuslot does not have it free. See: gpuslot status";
  const Holder holder{.kind = HolderKind::probe, .name = "hardware suite", .processes = {identify(getpid())}};
  for (const Slot& slot : without_vfio(stored->inventory).slots) {
    attempt([&] {
      const Acquired held =
          acquire(*table_, *stored, new_request(holder, {.requests = {slot.name}, .for_probe = true}, Duration(0)),
                  {.ancestors = lineage(getppid()), .search = {ask_libraries}});
      files_.push_back(held.lease.file);
      for (const std::size_t gpu : held.gpus) held_.push_back(held.inventory.gpus[gpu].id);
    });
  }
}

HostLeases::~HostLeases() {
  for (const auto& file : files_) attempt([&] { table_->remove(file); });
}

std::string HostLeases::refusal_of(const GpuId& gpu) const { return contains(held_, gpu) ? "" : refusal_; }

std::string why_out_of_reach(const Gpu& gpu) {
  if (gpu.vfio) return "it is bound to vfio-pci";
  if (gpu.missing) return gpu.problem ? gpu.problem->what : "it counts as missing";
  std::vector<Node> nodes = gpu.compute.empty() && gpu.render ? std::vector{*gpu.render} : gpu.compute;
  nodes.resize(std::min<std::size_t>(nodes.size(), 1));
  if (!gpu.control.empty()) nodes.push_back(gpu.control.front());
  for (const Node& node : nodes) {
    if (const int error = access_error(node.path); error != 0) return errno_text("open", node.path, error);
  }
  return "";
}

Strings reasons_to_leave_alone(const Inventory& inventory, const HostLeases& leases) {
  Strings reasons = mapped(inventory.gpus, [&](const Gpu& gpu) {
    const std::string obstacle = why_out_of_reach(gpu);
    return obstacle.empty() ? leases.refusal_of(gpu.id) : obstacle;
  });
  leave_unselected(inventory, reasons);
  leave_used(inventory, reasons);
  return reasons;
}

}  // namespace gpuslot::suite
