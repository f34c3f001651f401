#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/trespassers.hpp"
#include "client/connection.hpp"
#include "faults/trespass_watch.hpp"
#include "observe/readings.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

/// Builds a page of metrics in Prometheus's text format.
class Exposition {
 public:
  using Labels = std::vector<std::pair<std::string, std::string>>;

  void family(const std::string& name, const std::string& type, const std::string& help) {
    name_ = "gpuslot_" + name;
    text_ += fmt::format("# HELP {} {}\n# TYPE {} {}\n", name_, help, name_, type);
  }

  void sample(const Labels& labels, double value, const std::string& suffix = "") {
    // Prometheus quotes a label's value as JSON does, provided that the text is printable.
    const Strings pairs =
        mapped(labels, [](const auto& label) { return label.first + "=" + Json(printable(label.second)).dump(); });
    const std::string braces = pairs.empty() ? "" : fmt::format("{{{}}}", join(pairs, ","));
    text_ += fmt::format("{}{}{} {}\n", name_, suffix, braces, value);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_slots(Exposition& out, const Inventory& inventory, const Overview& overview, const Leases& leases) {
  const auto each_slot = [&](const auto& add) {
    for (const Slot& slot : inventory.slots) add(slot, overview.status(slot));
  };
  out.family("slot_state", "gauge", "1 for the state that the slot is in.");
  each_slot([&](const Slot& slot, const SlotStatus& status) {
    for (const State state : all_states) {
      out.sample({{"slot", slot.name}, {"state", state_name(state)}}, state == status.state ? 1 : 0);
    }
  });
  out.family("slot_info", "gauge", "The slot's GPUs, and the first line of the reason why it cannot be used.");
  each_slot([&](const Slot& slot, const SlotStatus& status) {
    const Strings gpus = mapped(slot.gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id.str(); });
    const std::string reason = status.reason.substr(0, status.reason.find('\n'));
    out.sample({{"slot", slot.name}, {"gpus", join(gpus, ",")}, {"reason", reason}}, 1);
  });
  out.family("slot_holders", "gauge", "Holders of the slot; a job and its containers are one.");
  each_slot([&](const Slot& slot, const SlotStatus& status) {
    std::set<HolderKey> holders;
    for (const Lease* lease : status.holders) holders.insert(holder_key(*lease, leases));
    out.sample({{"slot", slot.name}}, static_cast<double>(holders.size()));
  });
}

void add_trespassers(Exposition& out, const HostStatus& host) {
  const ForeignProcesses all = present_trespassers(host.inventory, host.conditions, host.leases);
  out.family("slot_trespassers", "gauge", "Processes with no lease that use the slot while another holds it.");
  for (const Slot& slot : host.inventory.slots)
    out.sample({{"slot", slot.name}}, static_cast<double>(trespassers_on(slot, all).size()));
}

void add_gpus(Exposition& out, const Inventory& inventory) {
  Readings readings = take_readings(inventory);
  const auto add = [&](const char* name, std::optional<double> Reading::*value, const char* help) {
    out.family(name, "gauge", help);
    for (const Slot& slot : inventory.slots) {
      for (const std::size_t gpu : slot.gpus) {
        const GpuId& id = inventory.gpus[gpu].id;
        if (const auto found = readings[id.card()].*value) out.sample({{"slot", slot.name}, {"gpu", id.str()}}, *found);
      }
    }
  };
  add("gpu_busy_ratio", &Reading::busy, "How busy the card is, from 0 to 1.");
  add("gpu_memory_used_bytes", &Reading::memory_used, "The card's video memory that is in use.");
  add("gpu_memory_total_bytes", &Reading::memory_total, "The card's video memory.");
  add("gpu_temperature_celsius", &Reading::celsius, "The card's temperature.");
}

void add_totals(Exposition& out, const Inventory& inventory, Totals totals) {
  out.family("slot_busy_seconds_total", "counter", "Time for which the slot was leased, added up over its holders.");
  for (const Slot& slot : inventory.slots) out.sample({{"slot", slot.name}}, totals["busy_seconds"][slot.name]);
  out.family("slot_leases_total", "counter", "Leases of the slot.");
  for (const Slot& slot : inventory.slots) out.sample({{"slot", slot.name}}, totals["leases"][slot.name]);
  out.family("slot_trespasses_total", "counter", "Trespassers on the slot, each once for each holder.");
  for (const Slot& slot : inventory.slots) out.sample({{"slot", slot.name}}, totals["trespasses"][slot.name]);
  out.family("wait_seconds", "summary", "Time that granted requests spent in the queue.");
  out.sample({}, totals["wait_seconds"][""], "_sum");
  out.sample({}, totals["waits"][""], "_count");
  out.family("refusals_total", "counter", "Refused requests, by exit code.");
  for (const char* code : {"1", "2", "69", "75"}) out.sample({{"code", code}}, totals["refusals"][code]);
}

}  // namespace

void metrics() {
  sync_with_service();
  const HostStatus host = observe_host();
  Exposition out;
  add_slots(out, host.inventory, host.overview(), host.leases);
  add_trespassers(out, host);
  add_gpus(out, host.inventory);
  out.family("queue_length", "gauge", "Requests that are waiting.");
  out.sample({}, static_cast<double>(host.queue.size()));
  out.family("queue_longest_wait_seconds", "gauge", "How long the oldest request in the queue has waited.");
  out.sample({},
             host.queue.empty() ? 0 : in_seconds(uptime() - std::ranges::min(host.queue, {}, &Waiter::since).since));
  add_totals(out, host.inventory, current_totals(host.leases));
  print(out.text());
}

}  // namespace gpuslot::cli
