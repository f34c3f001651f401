#include "admin/check.hpp"
#include "client/acquire.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/marking.hpp"
#include "faults/probe.hpp"
#include "faults/probe_record.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "observe/observe.hpp"
#include "observe/readings.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

using std::chrono::hours;
using std::chrono::minutes;

constexpr int recoveries_format = 1;
constexpr Duration time_to_recover = minutes(5);
constexpr Duration first_pause = minutes(5);
constexpr Duration longest_pause = hours(24);

/// The attempts at recovering one card. They are kept on disk, as the recovery command may reboot the host.
struct Attempts {
  int attempts = 0;
  Duration last_ms{};  ///< time since 1970

  [[nodiscard]] Duration next() const {
    if (attempts <= 0) return {};
    return std::min(last_ms, unix_time()) + std::min(first_pause * (1 << std::min(attempts - 1, 10)), longest_pause);
  }
};
GPUSLOT_JSON_FIELDS(Attempts, attempts, last_ms)
using AttemptsByCard = std::map<std::string, Attempts>;

AttemptsByCard load_attempts() {
  const Json stored = load_if_stored(paths::recoveries, recoveries_format);
  if (stored.is_null()) return {};
  const auto load = [&] { return stored.at("cards").get<AttemptsByCard>(); };
  // A card that fails again soon after it was mended keeps its count.
  return without(attempt("read the attempts at recovery", load).value_or(AttemptsByCard{}),
                 [](const auto& card) { return unix_time() >= card.second.next() + longest_pause; });
}

void store_attempts(const AttemptsByCard& cards) {
  replace_from_reserve(paths::recoveries, dump_json({{"format", recoveries_format}, {"cards", cards}}, 2));
}

/// Returns what keeps the recovery command from running, or "". Leases are not considered here.
std::string find_obstacle(const Inventory& inventory, const Selection& gpus, const Attempts& attempts, bool at_once) {
  if (!at_once && unix_time() < attempts.next())
    return "the next attempt is in " + format_duration(attempts.next() - unix_time());
  if (!at_once) {
    for (const Mark& mark : load_marks()) {
      const Selection marked = marked_gpus(inventory, mark);
      if (mark.state == State::offline && overlap(marked, gpus)) return "its card is offline";
    }
  }
  VendorUsage usage;
  for (const GpuUse& use : find_use(inventory, gpus, {ask_libraries}, usage)) {
    if (!has_finished(use.pid)) return fmt::format("process {} uses its card", use.pid);
  }
  return "";
}

/// Returns whether any of these GPUs has a probe whose failure would count.
bool can_condemn(const Inventory& inventory, const Selection& gpus) {
  const ProbeRecord record = load_probe_record();
  return std::ranges::any_of(gpus, [&](std::size_t index) {
    const Gpu& gpu = inventory.gpus[index];
    const Strings probe = record.probe_of(inventory.settings.health, gpu);
    return is_builtin(probe) ? record.builtin_on(gpu).passed_with == versions_for(gpu) : !probe.empty();
  });
}

Recovery recover_card(const Inventory& inventory, const GpuId& card, bool at_once) {
  const Selection gpus = with_groups(inventory.gpus, inventory.find({card}));
  const std::string obstacle = find_obstacle(inventory, gpus, load_attempts()[card.str()], at_once);
  if (!obstacle.empty()) return {gpus, false, "not recovered: " + obstacle};

  const Strings& words = inventory.settings.health.recover;
  Probe command;
  const Lease lease = hold_for_probe(command.pid(), basename(words[0]), inventory, gpus);
  KernelLog log;
  const auto count_attempt = [&] {
    AttemptsByCard cards = load_attempts();
    cards[card.str()] = {std::min(cards[card.str()].attempts, 1000) + 1, unix_time()};
    store_attempts(cards);
    // A fault that the quick checks have found has no mark. One is set here, so that only the probe can put the card
    // back in service.
    if (!unhealthy_mark(inventory, gpus))
      set_unhealthy(inventory, gpus, "it has not passed the probe since its recovery");
  };
  try {
    with_operator_lock(count_attempt);
  } catch (const Error&) {
    end_probes_lease(lease);
    throw;
  }
  log.count(inventory);
  const ProbeResult result = command.run(inventory, {.command = words,
                                                     .title = "the recovery command",
                                                     .gpus = gpus,
                                                     .job = lease.id,
                                                     .timeout = time_to_recover,
                                                     .is_unconfined = true});
  Recovery recovery{gpus, result.end == ProbeResult::End::passed, result.text()};

  // A command may succeed though the reset that it has asked for fails.
  log.await_resets(inventory, gpus);
  const Selection newly_marked = log.count(inventory);
  if (overlap(newly_marked, gpus) && recovery.succeeded) {
    recovery = {gpus, false,
                "the recovery command ended, but " + unhealthy_mark(inventory, gpus).value_or(Mark{}).reason};
  } else if (recovery.succeeded) {
    recovery.text = "the recovery command succeeded";
    with_operator_lock([&] {
      log.forgive(inventory, gpus);
      set_unhealthy(inventory, gpus,
                    can_condemn(inventory, gpus) ? std::optional("it has not passed the probe since its recovery")
                                                 : std::nullopt);
    });
  }
  record(gpu_event(EventType::recovery, inventory, gpus, recovery.text));
  end_probes_lease(lease, command.is_stuck());
  return recovery;
}

}  // namespace

std::optional<Recovery> recover(const Inventory& inventory, const Slot& slot, bool at_once) {
  if (inventory.settings.health.recover.empty()) return std::nullopt;
  const Conditions cards = check_cards(inventory);
  std::optional<Recovery> recovery;
  for (const std::size_t gpu : slot.gpus) {
    // A missing card may have been unbound or removed on purpose, and the card is sound in an outage.
    const auto mark = unhealthy_mark(inventory, {gpu});
    const bool is_unhealthy =
        cards[gpu].state == State::unhealthy || (cards[gpu].state == State::free && mark && !mark->is_outage);
    if (!is_unhealthy || (recovery && contains(recovery->gpus, gpu))) continue;
    const GpuId card = inventory.gpus[gpu].id.card();
    Recovery next{inventory.find({card})};
    // An attempt that cannot be counted is not made, as the command may reboot the host.
    try {
      next = recover_card(inventory, card, at_once);
    } catch (const Error& error) {
      next.text = fmt::format("not recovered: {}", error.what());
    }
    if (!recovery) {
      recovery = next;
      continue;
    }
    recovery->gpus.insert(recovery->gpus.end(), next.gpus.begin(), next.gpus.end());
    recovery->succeeded = recovery->succeeded && next.succeeded;
    recovery->text += "\n" + next.text;
  }
  return recovery;
}

void prepare_recoveries() { store_attempts(load_attempts()); }

void forget_recoveries(const Inventory& inventory, const Selection& gpus) {
  AttemptsByCard cards = load_attempts();
  std::size_t forgotten = 0;
  for (const std::size_t gpu : gpus) forgotten += cards.erase(inventory.gpus[gpu].id.card().str());
  if (forgotten > 0) store_attempts(cards);
}

}  // namespace gpuslot
