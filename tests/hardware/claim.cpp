#include "claim.hpp"

#include "client/acquire.hpp"
#include "client/service_process.hpp"
#include "observe/card.hpp"
#include "observe/readings.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/local_socket.hpp"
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
  // The suite's own service must never be started on the host.
  never_start_service();
  const auto stored = attempt("read the host's inventory", load_stored_inventory);
  if (!stored || !connect_to(paths::service_socket, time_for_restart)) return;
  // Its own words would name the holder.
  refusal_ = "this host's gpuslot does not have it free. See: gpuslot status";
  const FrontEnd ours{.process = getpid(), .ancestors = lineage(getppid())};
  Strings free_slots;
  for (const Slot& slot : without_vfio(stored->inventory).slots) {
    request::Ask look = new_request(HolderKind::job, {slot.name}, Duration(0));
    look.only_watches = look.exclusive = true;
    Connection service;
    if (attempt("look at a slot", [&] { return acquire(service, *stored, look, ours); }))
      free_slots.push_back(slot.name);
  }
  if (free_slots.empty()) return;
  attempt("hold the free slots", [&] {
    request::Ask ask = new_request(HolderKind::probe, free_slots, Duration(0));
    ask.name = "hardware suite";
    Connection service;
    lease_ = acquire(service, *stored, ask, ours).lease;
  });
}

HostLeases::~HostLeases() {
  if (lease_) end_probes_lease(*lease_);
}

std::string HostLeases::refusal_of(const GpuId& gpu) const {
  return lease_ && contains(lease_->held.gpus, gpu) ? "" : refusal_;
}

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
