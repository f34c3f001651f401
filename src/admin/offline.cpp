#include "admin/offline.hpp"

#include "admin/check.hpp"
#include "client/connection.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/marking.hpp"
#include "faults/notices.hpp"
#include "faults/probe_record.hpp"
#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t longest_reason = 1024;

std::string with_reason(const std::string& earlier, const std::string& added) {
  if (added.empty() || fmt::format("; {}; ", earlier).find(fmt::format("; {}; ", added)) != std::string::npos)
    return earlier;
  if (earlier.size() + added.size() > 4 * longest_reason)
    throw Error("its reasons are past the limit of 4096 bytes", "put it online first");
  return earlier.empty() ? added : fmt::format("{}; {}", earlier, added);
}

std::vector<GpuId> change_slots(const std::string& command, const Strings& slots,
                                const std::function<void(const Inventory&, const Selection&)>& change) {
  require_root(fmt::format("{} {}", command, join(slots, " ")));
  std::vector<GpuId> ids;
  with_operator_lock([&] {
    const Inventory inventory = load_inventory();
    const Selection gpus = named_gpus(inventory, slots);
    change(inventory, gpus);
    ids = mapped(gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id; });
  });
  start_service_if_needed();
  return ids;
}

}  // namespace

std::vector<GpuId> take_offline(const Strings& slots, const std::string& reason) {
  if (reason.size() > longest_reason)
    throw Error("the reason is longer than the limit of 1024 bytes", "shorten it", Exit::usage);
  return change_slots("offline", slots, [&](const Inventory& inventory, const Selection& gpus) {
    // A GPU that is offline already keeps its earlier reason, and the new reason is added.
    std::map<std::string, Selection> by_reason;
    const Marks marks = load_marks();
    for (const std::size_t gpu : gpus) {
      const auto earlier = std::ranges::find_if(marks, [&](const Mark& mark) {
        return mark.state == State::offline && contains(marked_gpus(inventory, mark), gpu);
      });
      by_reason[with_reason(earlier == marks.end() ? "" : earlier->reason, reason)].push_back(gpu);
    }
    for (const auto& [text, some] : by_reason) change_marks(inventory, some, State::offline, text);
    announce(inventory, gpu_event(EventType::offline, inventory, gpus, reason));
  });
}

std::vector<GpuId> put_online(const Strings& slots) {
  std::vector<Gpu> in_outage;
  std::vector<GpuId> ids = change_slots("online", slots, [&](const Inventory& inventory, const Selection& gpus) {
    for (const std::size_t gpu : gpus) {
      if (unhealthy_mark(inventory, {gpu}).value_or(Mark{}).is_outage) in_outage.push_back(inventory.gpus[gpu]);
    }
    KernelLog().forgive(inventory, gpus);
    forget_recoveries(inventory, gpus);
    with_news_lock([&] {
      const bool was_unhealthy = change_marks(inventory, gpus, State::unhealthy, std::nullopt);
      const bool was_offline = change_marks(inventory, gpus, State::offline, std::nullopt);
      if (was_unhealthy || was_offline) announce(inventory, gpu_event(EventType::online, inventory, gpus, ""));
    });
  });
  // After an outage, the operator may mean the host to do without what the built-in probe needs. So its record is
  // cleared, and the probe closes no slot until it has passed again.
  if (!in_outage.empty()) {
    change_probe_record([&](ProbeRecord& record) {
      for (const Gpu& gpu : in_outage) record.set_builtin(gpu, {});
    });
  }
  return ids;
}

}  // namespace gpuslot
