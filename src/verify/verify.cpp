#include "verify/verify.hpp"

#include <sys/prctl.h>

#include <list>

#include "admin/check.hpp"
#include "admin/leave_fence.hpp"
#include "admin/unleased.hpp"
#include "client/acquire.hpp"
#include "confine/cgroup.hpp"
#include "confine/fence.hpp"
#include "faults/marking.hpp"
#include "hardware/pci_names.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/request.hpp"
#include "leases/log.hpp"
#include "observe/observe.hpp"
#include "observe/readings.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"
#include "verify/container.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_for_a_slot = std::chrono::seconds(15);
/// Once `verify` has run for this long, it begins no further slot.
constexpr Duration time_for_all = std::chrono::seconds(42);

[[noreturn]] void run_inspection(const Strings& words, const Environment& variables) {
  for (const Vendor& vendor : vendors()) {
    for (const auto& name : vendor.list_variables) unsetenv(name.c_str());
  }
  change_environment(variables);
  _exit(inspect(words));
}

Inspection result_of(Child& child, Duration deadline) {
  const ChildResult result = child.finish(deadline);
  if (auto inspection = parse_inspection(result.output)) return *inspection;
  if (!result.status) return {.error = "no answer in " + format_duration(time_for_a_slot)};
  if (!result.error.empty()) return {.error = result.error};
  const Strings lines = split(trim(result.output), '\n');
  const auto ours = std::ranges::find_if(lines, [](const std::string& line) { return line.starts_with("gpuslot: "); });
  if (ours != lines.end()) return {.error = ours->substr(9, 300)};
  return {.error = describe_status(*result.status) + (lines.empty() ? "" : ": " + lines.back().substr(0, 300))};
}

Judgement within(const std::string& place, Judgement judgement) {
  if (judgement.result > Result::passed) judgement.detail = fmt::format("{}, {}", place, judgement.detail);
  return judgement;
}

/// Checks that the guard denies the slot's nodes to a process with no lease. The process is root's, and runs in a new
/// cgroup just below the root cgroup, which nothing has admitted.
Judgement judge_guard(const Inventory& inventory, const Selection& gpus) {
  const std::vector<Node> own = container_nodes(inventory, gpus);
  const std::vector<Node> nodes =
      without(guarded_nodes(inventory), [&](const Node& node) { return !contains(own, node); });
  if (nodes.empty()) return {};
  const ScratchCgroup outside("/");
  const ChildResult result =
      Child([&](const Channel& /*parent*/) {
        outside.enter();
        for (const Node& node : nodes) {
          if (Fd(open(node.path.c_str(), O_RDWR | O_CLOEXEC)) || errno != EPERM)
            throw Error(fmt::format("the guard lets a process with no lease open {}", node.path));
        }
        return 0;
      }).finish(uptime() + time_for_a_slot);
  if (result.status == 0) return {};
  return {Result::failed, result.error.empty() ? "a process with no lease hangs on its node" : result.error};
}

class Verifier {
 public:
  Verifier(const Inventory& inventory, const Account& user, HostReport& report)
      : inventory_(inventory), report_(report) {
    if (!is_on_path("podman")) return;
    report.container_user = user.name;
    const Strings version = split(trim(output_of({"podman", "--version"}).value_or("")), ' ');
    if (!version.empty()) report.versions["podman"] = version.back();
    root_.emplace(user, Judge(inventory, inventory.offered()).vendor_names());
  }

  SlotReport verify(const Slot& slot) {
    const Gpu& first = inventory_.gpus[slot.gpus.front()];
    SlotReport report{slot.name,
                      join(mapped(slot.gpus, [&](std::size_t gpu) { return inventory_.gpus[gpu].id.str(); }), ","),
                      model_of(first)};
    std::optional<Lease> lease;
    try {
      if (uptime() > start_ + time_for_all)
        throw Error("there was no time left", "sudo gpuslot verify " + slot.name, Exit::timed_out);
      const Conditions cards = check_slots_of(inventory_, slot.gpus);
      for (const std::size_t gpu : slot.gpus) {
        if (cards[gpu].state != State::free)
          throw Error(fmt::format("{}: {}", state_name(cards[gpu].state), cards[gpu].reason));
      }
      request::Ask ask = new_request(HolderKind::probe, {slot.name}, Duration(0));
      ask.name = "verify";
      Connection service;
      const Acquired held = acquire(service, load_stored_inventory(), ask, {.process = getpid()});
      lease = held.lease;
      inspect_slot(held, slot.name, report);
    } catch (const Error& error) {
      report.driver = {error.code() == Exit::timed_out ? Result::not_checked : Result::failed, error.what()};
      report.fence = {Result::not_checked};
      report.variables = {Result::not_checked};
      if (root_) report.container = {Result::not_checked};
    }
    if (lease) end_probes_lease(*lease);
    return report;
  }

 private:
  /// Returns the GPU's model name. The name comes from a fresh discovery, as the stored inventory has no PCI ids to
  /// look it up by.
  std::string model_of(const Gpu& gpu) const {
    const auto found = std::ranges::find(discovered_, gpu.sysfs, &Gpu::sysfs);
    return found == discovered_.end() ? gpu.model : model_name(*found);
  }

  /// Runs all the inspections of one slot, and fills in `report`. The inspections run side by side, as a runtime can
  /// take seconds to start.
  void inspect_slot(const Acquired& held, const std::string& name, SlotReport& report) {
    const Duration deadline = uptime() + time_for_a_slot;
    const Judge judge(held.inventory, held.gpus);
    const Strings vendors = judge.vendor_names();
    Strings with_nodes = judge.all_nodes();
    with_nodes.insert(with_nodes.end(), vendors.begin(), vendors.end());

    const Inventory behind_fence = as_fenced(held.inventory);
    const ScratchCgroup fenced;
    fence(fenced.cgroup(), allowing(container_nodes(behind_fence, held.gpus), behind_fence));
    Inventory by_index = held.inventory;
    by_index.settings.selectors = Selectors::index;
    const std::array<std::pair<const char*, Environment>, 3> choices{
        {{"behind the fence", variables(behind_fence, held.gpus, Reach::fenced)},
         {"on the host", host_variables(held.inventory, held.gpus)},
         {"with indices", host_variables(by_index, held.gpus)}}};
    std::optional<ScratchCgroup> delegated;
    std::optional<Child> container;
    if (root_) container.emplace(start_container(held, name, with_nodes, delegated));
    Child bare([&](const Channel& /*parent*/) -> int {
      fenced.enter();
      run_inspection(with_nodes, {});
    });
    std::list<Child> selections;
    for (const auto& choice : choices) {
      if (vendors.empty()) break;
      selections.emplace_back([&](const Channel& /*parent*/) -> int {
        if (&choice == choices.data()) fenced.enter();
        run_inspection(vendors, choice.second);
      });
    }

    const Inspection inspection = result_of(bare, deadline);
    note_versions(inspection);
    report.driver = judge.works(inspection);
    report.fence = judge.is_isolated(inspection);
    if (held.inventory.settings.deny_unleased) report.fence.add(judge_guard(held.inventory, held.gpus));
    const auto* choice = choices.data();
    for (Child& child : selections) {
      report.variables.add(within(choice->first, judge.selects(result_of(child, deadline))));
      ++choice;
    }
    if (container) report.container = judge_container(judge, result_of(*container, deadline), held.lease.id);
  }

  Child start_container(const Acquired& held, const std::string& slot, Strings words,
                        std::optional<ScratchCgroup>& delegated) const {
    // On a host with systemd, podman asks the user's own systemd for a cgroup. On any other host, the user is given one
    // here.
    const uid_t uid = root_->user().uid;
    if (host_has_cgroup_v2() && !exists("/run/systemd/system")) {
      delegated.emplace();
      delegate(delegated->cgroup().directory, uid);
    }
    words.insert(words.begin(), inspect_command);
    return Child([&](const Channel& /*parent*/) -> int {
      if (delegated) delegated->enter();
      root_->run(fmt::format("{}={}", held.inventory.settings.kind, slot), held.lease.id, words);
    });
  }

  static Judgement judge_container(const Judge& judge, Inspection inspection, const std::string& job) {
    // A container runtime may not show why a hook has refused the container, so the reason is taken from the log.
    if (!inspection.error.empty()) {
      const std::vector<Event> events = read_history().events;
      for (const Event& event : events) {
        if (event.type == EventType::refused && event.job == job) inspection.error = event.message;
      }
    }
    Judgement judgement = judge.works(inspection);
    judgement.add(judge.is_isolated(inspection));
    judgement.add(judge.selects(inspection));
    return judgement;
  }

  void note_versions(const Inspection& inspection) {
    for (const NodeAccess& node : inspection.nodes) {
      if (const Strings words = split(node.driver, ' '); words.size() == 2)
        report_.versions.emplace(words[0], words[1]);
    }
    for (const RuntimeView& view : inspection.views) {
      if (!view.version.empty()) report_.versions.emplace(view.api, view.version);
    }
  }

  const Inventory& inventory_;
  HostReport& report_;
  const Duration start_ = uptime();
  const std::vector<Gpu> discovered_ = discover(LiveFiles()).gpus;
  std::optional<ContainerRoot> root_;
};

}  // namespace

bool SlotReport::passed() const {
  return std::ranges::all_of(std::array{driver, fence, variables, container},
                             [](const Judgement& each) { return each.result <= Result::passed; });
}

bool HostReport::passed() const { return !slots.empty() && std::ranges::all_of(slots, &SlotReport::passed); }

HostReport verify_host(const Strings& slots, const std::string& user) {
  require_root("verify");
  leave_fence("verify");
  const Account account = Account::named(user.empty() ? "root" : user);
  if (!user.empty() && !is_on_path("podman"))
    throw Error("--user is for the containers, and podman is not installed", "install podman, or leave --user out");
  const Inventory inventory = load_inventory();
  Selection gpus = slots.empty() ? inventory.offered() : named_gpus(inventory, slots);
  const auto left_out = std::erase_if(gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].vfio; });
  if (left_out > 0) {
    warn("the slots for virtual machines are left out, as only a guest's driver could check them. See: gpuslot doctor");
  }
  // conmon detaches itself. This process becomes a subreaper so that conmon stays its descendant, by which the prestart
  // hook can tell whose job the container belongs to.
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");

  HostReport report{{{"kernel", read_attribute("/proc/sys/kernel/osrelease").value_or("")}}};
  for (const std::size_t gpu : gpus) {
    // A driver module that does not come with the kernel has a version of its own.
    const std::string driver = basename(real_path(inventory.gpus[gpu].sysfs + "/driver").value_or(""));
    if (const auto version = read_attribute(fmt::format("/sys/module/{}/version", driver)))
      report.versions[driver] = *version;
  }
  warn_on_error(try_out_probes);
  Verifier verifier(inventory, account, report);
  for (const Slot* slot : inventory.slots_of(gpus)) report.slots.push_back(verifier.verify(*slot));
  return report;
}

}  // namespace gpuslot
