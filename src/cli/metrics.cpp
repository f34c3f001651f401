#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "health/nvml.hpp"
#include "inventory/store.hpp"
#include "leases/overview.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

/// Prometheus's text format.
class Exposition {
 public:
  using Labels = std::vector<std::pair<std::string, std::string>>;

  void family(const std::string& name, const std::string& type, const std::string& help) {
    name_ = "gpuslot_" + name;
    text_ += "# HELP " + name_ + " " + help + "\n# TYPE " + name_ + " " + type + "\n";
  }

  void sample(const Labels& labels, double value, const std::string& suffix = "") {
    const Strings pairs =
        mapped(labels, [](const auto& label) { return label.first + "=\"" + escape(label.second) + '"'; });
    std::array<char, 32> digits{};
    std::to_chars(digits.begin(), digits.end() - 1, value);
    text_ += name_ + suffix + (pairs.empty() ? " " : "{" + join(pairs, ",") + "} ") + digits.data() + "\n";
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static std::string escape(const std::string& value) {
    std::string escaped;
    for (const char letter : printable(value)) {
      if (letter == '\\' || letter == '"') escaped += '\\';
      escaped += letter;
    }
    return escaped;
  }

  std::string name_;
  std::string text_;
};

void add_slots(Exposition& out, const Inventory& inventory, const Overview& overview) {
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
    std::set<std::string> holders;
    for (const Claim* lease : status.holders) holders.insert(lease->holder_id());
    out.sample({{"slot", slot.name}}, static_cast<double>(holders.size()));
  });
}

void add_totals(Exposition& out, const Inventory& inventory, const Claims& claims) {
  Totals totals = read_history().totals;
  // A lease is logged when it is removed, so until then its time is added here.
  for (const auto* list : {&claims.leases, &claims.ended}) {
    for (const Claim& lease : *list) {
      if (!lease.is_logged() || !lease.root.empty()) continue;
      for (const auto& slot : lease.slots) totals["busy_seconds"][slot] += in_seconds(uptime() - lease.since);
    }
  }
  out.family("slot_busy_seconds_total", "counter", "Time for which the slot was leased, added up over its holders.");
  for (const Slot& slot : inventory.slots) out.sample({{"slot", slot.name}}, totals["busy_seconds"][slot.name]);
  out.family("slot_leases_total", "counter", "Leases of the slot.");
  for (const Slot& slot : inventory.slots) out.sample({{"slot", slot.name}}, totals["leases"][slot.name]);
  out.family("wait_seconds", "summary", "Time that granted requests spent in the queue.");
  out.sample({}, totals["wait_seconds"][""], "_sum");
  out.sample({}, totals["waits"][""], "_count");
  out.family("refusals_total", "counter", "Refused requests, by exit code.");
  for (const char* code : {"1", "2", "69", "75"}) out.sample({{"code", code}}, totals["refusals"][code]);
}

}  // namespace

int metrics() {
  const Inventory inventory = load_inventory();
  const Claims claims = Table(Table::Access::read).read();
  Exposition out;
  add_slots(out, inventory, Overview(inventory, claims, Overview::Detail::to_show, ask_nvml(inventory)));
  out.family("queue_length", "gauge", "Requests that are waiting.");
  out.sample({}, static_cast<double>(claims.queue.size()));
  out.family("queue_longest_wait_seconds", "gauge", "How long the first in the queue has waited.");
  out.sample({}, claims.queue.empty() ? 0 : in_seconds(uptime() - claims.queue.front().since));
  add_totals(out, inventory, claims);
  print(out.text());
  return 0;
}

}  // namespace gpuslot::cli
