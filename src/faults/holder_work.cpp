#include "faults/holder_work.hpp"

#include "confine/cgroup.hpp"
#include "confine/filter.hpp"
#include "confine/membership.hpp"
#include "faults/live_work.hpp"
#include "hardware/drm_clients.hpp"
#include "inventory/host_variables.hpp"
#include "observe/card.hpp"
#include "observe/card_work.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(Effort, opens, is_fenced, page_faults_of_ended, ticks, bytes)
GPUSLOT_SPARSE_JSON(, HolderWork, cards, own, effort)

namespace {

constexpr const char* no_answer = "its driver does not answer";
/// Starting a GPU's runtime takes thousands of page faults, and a program such as sleep(1) about a hundred.
constexpr std::uint64_t fewest_faults_of_a_gpu_process = 500;
/// The most CPU time and I/O that a holder which only polls is expected to use between two readings.
constexpr std::uint64_t ticks_of_polling = 25;
constexpr std::uint64_t bytes_of_polling = std::uint64_t{1} << 20;

WorkSigns signs_of_cards(const Inventory& inventory, const Selection& gpus, decltype(read_card_work)* read_card) {
  WorkSigns signs;
  std::vector<GpuId> cards;
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    if (contains(cards, gpu.id.card())) continue;
    cards.push_back(gpu.id.card());
    signs.add(cards.back().str() + " ", read_card(inventory, gpu));
  }
  return signs;
}

Effort effort_of(const Lease& lease, const Leases& own, const std::vector<pid_t>& pids) {
  Effort effort;
  for (const Lease& each : own) {
    const std::string cgroup = cgroup_of(each);
    const Fd directory(cgroup.empty() ? -1 : open(cgroup_directory(cgroup).c_str(), O_RDONLY | O_CLOEXEC));
    const auto opens = directory ? opens_through_fence(directory) : std::nullopt;
    effort.opens += opens.value_or(0);
    if (each.id == lease.id) effort.is_fenced = opens.has_value();
  }
  for (const pid_t pid : pids) {
    const ProcessCost cost = cost_of_process(pid).value_or(ProcessCost{});
    effort.page_faults_of_ended += cost.childrens_page_faults;
    effort.ticks += cost.ticks;
    if (lease.fault) effort.bytes += bytes_moved_by(pid);
  }
  return effort;
}

/// Returns whether one of the holder's processes may have started, worked and ended between the two readings.
bool may_have_had_brief_process(const HolderWork& before, const HolderWork& now) {
  if (!now.cards.misses_brief_processes) return false;
  if (!before.effort || !now.effort || before.effort->opens != now.effort->opens) return true;
  const std::uint64_t faults = distance_between(before.effort->page_faults_of_ended, now.effort->page_faults_of_ended);
  // A fenced holder is tested too, since `systemd-run --scope` and podman move a process out of its fence.
  if (faults > 0 && before.cards.process_list != now.cards.process_list) return true;
  return !now.effort->is_fenced && faults >= fewest_faults_of_a_gpu_process;
}

/// Returns whether the holder's GPUs are all shared, so that its own processes must show whose the work is. Returns
/// false for a holder of `acquire`, whose processes cannot all be found. `own` ends with the holder's lease.
bool is_one_of_several(const Inventory& inventory, const Leases& own, const Selection& gpus) {
  const auto is_shared = [&](std::size_t gpu) {
    const auto slots = inventory.slots_of({gpu});
    return own.back().share || inventory.gpus[gpu].id.partition || (!slots.empty() && slots[0]->shares > 1);
  };
  return std::ranges::all_of(gpus, is_shared) && std::ranges::none_of(own, &Lease::is_acquired);
}

void add_engine_times(pid_t pid, const Strings& files, WorkSigns& signs) {
  for (const auto& [number, path] : open_nodes(pid, "/").value_or(Variables{})) {
    if (contains(files, path))
      signs.counters[fmt::format("{}/{}", pid, number)] = {engine_time(fdinfo_of(pid, number))};
  }
}

/// Returns the signs that these processes may have used a GPU, and adds their engine times to `cards` where the vendor
/// needs those. A process that has no GPU open can have used one since the last reading only at the price of page
/// faults. Memory mappings are not read: a framework has thousands, and reading them would cost more than all the rest
/// of the service.
WorkSigns signs_of_processes(const Inventory& inventory, const Selection& gpus, const std::vector<pid_t>& pids,
                             WorkSigns& cards) {
  const Strings files = files_of_gpus(inventory, gpus);
  const Strings counted = files_of_gpus(inventory, without(gpus, [&](std::size_t gpu) {
                                          const Gpu& each = inventory.gpus[gpu];
                                          return !vendor_of(each).work_needs_fdinfo || is_card_asleep(each);
                                        }));
  WorkSigns own;
  for (const pid_t pid : pids) {
    own.counters[std::to_string(pid)] = {cost_of_process(pid).value_or(ProcessCost{}).page_faults};
    const std::optional<bool> has_gpu = has_descriptor(pid, files);
    if (has_gpu == false || (!has_gpu && is_ending(pid))) continue;
    own.is_busy = true;
    if (counted.empty()) continue;
    add_engine_times(pid, counted, cards);
    if (!has_gpu) cards.add("", {fmt::format("process {} has other rights than its job", pid)});
  }
  return own;
}

}  // namespace

UseReading use_between(const HolderWork& before, const HolderWork& now) {
  Activity activity = activity_between(before.cards, now.cards);
  if (activity == Activity::busy && now.own)
    activity = activity_between(before.own.value_or(WorkSigns{"it has not been read yet"}), *now.own);
  if (activity == Activity::idle && may_have_had_brief_process(before, now)) activity = Activity::busy;
  if (activity == Activity::busy) return {UseReading::Kind::busy};
  UseReading reading{activity == Activity::idle ? UseReading::Kind::idle : UseReading::Kind::unknown};
  if (!before.effort || !now.effort) return reading;
  // A process that waits for a dead GPU often spins. So CPU time is work only where the GPU may be at work too.
  const bool may_drive_gpu =
      activity == Activity::unknown && distance_between(before.effort->ticks, now.effort->ticks) > ticks_of_polling;
  reading.is_stalled = !may_drive_gpu && distance_between(before.effort->bytes, now.effort->bytes) <= bytes_of_polling;
  return reading;
}

Duration time_to_read_work(const Inventory& inventory, const Selection& gpus) {
  return work_takes_a_library(inventory, gpus) ? time_for_libraries(inventory.gpus) : std::chrono::seconds(10);
}

HolderWork read_holder_work(const Inventory& inventory, const Lease& lease, const Leases& live, bool skips_cards) {
  Selection gpus = inventory.find(lease.held.gpus);
  if (gpus.empty()) return {{"it is no longer on this host"}};
  Leases own = without(live, [&](const Lease& other) { return !is_inside(other, lease, live); });
  own.push_back(lease);
  // A card that is off the bus or has no driver surely does no work, though it cannot say so.
  std::erase_if(gpus, [&](std::size_t gpu) {
    return skips_cards || (lease.fault && check_card(inventory.gpus[gpu]).state != State::free);
  });
  HolderWork work{skips_cards ? WorkSigns{no_answer} : signs_of_cards(inventory, gpus, read_card_work_sparingly)};
  const bool is_shared = !gpus.empty() && is_one_of_several(inventory, own, gpus);
  const auto needs_fdinfo = [&](std::size_t gpu) { return vendor_of(inventory.gpus[gpu]).work_needs_fdinfo; };
  const bool needs_effort = lease.fault || work.cards.misses_brief_processes;
  if (!is_shared && !needs_effort && std::ranges::none_of(gpus, needs_fdinfo)) return work;
  std::vector<pid_t> pids;
  for (const Lease& each : own) {
    for (const pid_t pid : processes_of_holder(each)) add_once(pids, pid);
  }
  if (needs_effort) work.effort = effort_of(lease, own, pids);
  WorkSigns signs = signs_of_processes(inventory, gpus, pids, work.cards);
  if (pids.empty() || !is_shared) return work;
  VendorUsage usage;
  for (const GpuUse& use : find_use(inventory, gpus, {.depth = UseSearch::Depth::compute}, usage))
    signs.is_busy = signs.is_busy || (runs_under(lease, use.pid) && !has_finished(use.pid));
  work.own = std::move(signs);
  return work;
}

WorkSigns read_work_of_cards(const Inventory& inventory, const Selection& gpus) {
  const ChildResult result = Child([&](const Channel& parent) {
                               parent.send(signs_of_cards(inventory, gpus, read_card_work));
                               return 0;
                             }).finish(uptime() + time_to_read_work(inventory, gpus));
  if (!result.messages.empty()) return result.messages[0];
  return {result.error.empty() ? no_answer : result.error};
}

bool work_takes_a_library(const Inventory& inventory, const Selection& gpus) {
  return std::ranges::any_of(gpus, [&](std::size_t gpu) {
    return vendor_of(inventory.gpus[gpu]).use_needs_library && why_work_never_shows(inventory.gpus[gpu]).empty();
  });
}

}  // namespace gpuslot
