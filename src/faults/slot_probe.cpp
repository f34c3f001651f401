#include "faults/slot_probe.hpp"

#include "faults/marking.hpp"
#include "faults/probe_record.hpp"
#include "hardware/card_probe.hpp"
#include "hardware/vendor.hpp"
#include "sys/installed.hpp"
#include "sys/lists.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

/// How often a probe is tried if it keeps failing while another card is being reset.
constexpr int most_tries = 3;

Duration time_for_probe(const Inventory& inventory) {
  return inventory.settings.health.timeout + std::chrono::seconds(3);
}

Duration time_for_turn(const Inventory& inventory) {
  return time_for_probe(inventory) * static_cast<int>(std::min<std::size_t>(inventory.slots.size(), 8) + 1);
}

/// Returns the GPU's offset in the lock file. That file holds, by each GPU's number, the uptime at which the GPU's last
/// probe with a result began.
off_t place_in_lock(const Gpu& gpu) { return static_cast<off_t>(gpu.number.value_or(0) * sizeof(std::int64_t)); }

std::uint64_t kernel_counter(const char* file, const std::string& name) {
  for (const auto& line : split(read_attribute(file).value_or(""), '\n')) {
    if (line.starts_with(name)) return std::strtoull(line.c_str() + name.size(), nullptr, 10);
  }
  return UINT64_MAX;
}

std::uint64_t kills_for_memory() { return kernel_counter("/proc/vmstat", "oom_kill "); }

bool is_memory_short() { return kernel_counter("/proc/meminfo", "MemAvailable:") < std::uint64_t{64} << 10; }

/// Returns the GPUs of the other cards that share a runtime with these GPUs. While one card is being reset, a runtime
/// that opens every GPU fails on all of them.
Selection cards_beside(const Inventory& inventory, const Selection& gpus) {
  return without(inventory.offered(), [&](std::size_t other) {
    return std::ranges::none_of(gpus, [&](std::size_t gpu) {
      return are_peers(inventory.gpus[gpu], inventory.gpus[other]) &&
             !inventory.gpus[gpu].id.same_card(inventory.gpus[other].id);
    });
  });
}

class SlotProber {
  using End = SlotResult::End;

 public:
  SlotProber(Probe& probe, const Inventory& inventory, const Selection& gpus, const Lease& lease, KernelLog& log,
             const SlotProbing& how)
      : probe_(probe),
        inventory_(inventory),
        health_(inventory.settings.health),
        gpus_(gpus),
        lease_(lease),
        log_(log),
        how_(how) {}

  SlotResult in_turn() {
    const Fd file = open_path(paths::probe_lock, O_RDWR | O_CREAT, 0600);
    log_.await_resets(inventory_, cards_beside(inventory_, gpus_), [&] { return must_stop(); });
    for (const Duration deadline = uptime() + time_for_turn(inventory_); uptime() < deadline;) {
      const FileLock lock(file, Duration(250));
      if (probe_.is_cancelled()) return {End::no_result, "the probe was cancelled"};
      if (!lock && must_stop()) return {End::put_off, "the probe gave way to a job"};
      if (!lock) continue;
      if (is_probed_since(inventory_, gpus_, how_.asked)) {
        const auto mark = unhealthy_mark(inventory_, gpus_);
        return mark ? SlotResult{End::faulty, mark->reason} : SlotResult{};
      }
      const std::int64_t start = uptime().count();
      SlotResult result = probe_and_mark();
      if (result.end != End::put_off && result.end != End::no_result) {
        attempt("note the time of a probe", [&] {
          for (const std::size_t gpu : gpus_)
            check(pwrite(file.get(), &start, sizeof start, place_in_lock(inventory_.gpus[gpu])), "write",
                  paths::probe_lock);
        });
      }
      result.notes = notes_;
      return result;
    }
    return {End::put_off, "other probes have kept the host busy for " + format_duration(time_for_turn(inventory_))};
  }

 private:
  bool must_stop() {
    if (probe_.is_cancelled()) return true;
    if (!gave_way_ && how_.give_way) gave_way_ = how_.give_way();
    return gave_way_;
  }

  SlotResult probe_and_mark() {
    const auto mark = unhealthy_mark(inventory_, gpus_);
    needs_work_ = mark && mark->by_kernel;
    const ProbeRecord record = load_probe_record();
    std::map<Strings, Selection> by_command;
    for (const std::size_t index : gpus_) {
      const Gpu& gpu = inventory_.gpus[index];
      by_command[how_.purpose == SlotProbing::Purpose::named ? health_.probe_of(gpu) : record.probe_of(health_, gpu)]
          .push_back(index);
    }
    // An empty command stands for the GPUs that have no probe, on which no work will be done.
    has_worked_ = !by_command.contains(Strings{});
    by_command.erase(Strings{});
    SlotResult result;
    for (const auto& [command, gpus] : by_command) {
      if (result.end >= End::no_result) break;
      result = std::max(result, is_builtin(command) ? run_builtin(gpus) : run_operators(command, gpus), is_better);
    }
    if (how_.purpose == SlotProbing::Purpose::beside_others && result.end > End::unusable)
      return {End::put_off, "the probe has not passed beside the GPU's other holders"};
    // A mark from the kernel's log stands, whatever else has failed. An outage says nothing of a card that had failed
    // before, so that card keeps its mark too.
    const bool keeps_mark = needs_work_ || (mark && !mark->is_outage && result.is_outage);
    if (result.end == End::faulty && !keeps_mark && how_.purpose != SlotProbing::Purpose::trial) {
      const Evidence evidence = result.is_outage ? Evidence::outage : Evidence::probe;
      with_operator_lock([&] { set_unhealthy(inventory_, gpus_, result.text, evidence); });
    }
    if (!mark || result.end == End::faulty) return result;
    return result.end == End::passed ? lift(*mark) : result;
  }

  static bool is_better(const SlotResult& one, const SlotResult& other) { return one.end < other.end; }

  SlotResult lift(const Mark& mark) {
    if (mark.by_kernel && !has_worked_) return {End::faulty, "the probe has passed, but has done no work on the card"};
    // The probe may itself have made the kernel log a new fault.
    log_.count(inventory_);
    SlotResult result;
    with_operator_lock([&] {
      if (const auto now = unhealthy_mark(inventory_, gpus_); now && now->since != mark.since) {
        result = {End::faulty, "the kernel has said so since the probe began"};
        return;
      }
      set_unhealthy(inventory_, gpus_, std::nullopt);
      if (!mark.by_kernel) return;
      note_overruled(inventory_, gpus_, mark.reason);
      notes_.push_back("the card works, though " + mark.reason);
    });
    return result;
  }

  SlotResult run_operators(const Strings& command, const Selection& gpus) {
    const ProbeResult run = run_fairly({command, "the probe", gpus});
    if (run.end == ProbeResult::End::not_started)
      return {End::misconfigured,
              ProbeResult{.how = Error(run.how, fmt::format("sudoedit {}", paths::config)).what(), .output = run.output}
                  .text()};
    if (run.end == ProbeResult::End::stopped) return without_result(run);
    const bool passed = run.end == ProbeResult::End::passed;
    bool is_misfit = false;
    change_probe_record([&](ProbeRecord& record) {
      for (const std::size_t gpu : gpus) record.note_command(health_, inventory_.gpus[gpu], passed);
      is_misfit =
          std::ranges::all_of(gpus, [&](std::size_t gpu) { return record.is_misfit(health_, inventory_.gpus[gpu]); });
    });
    if (is_misfit && !run.is_stuck) return run_builtin(gpus);
    if (!passed) return {End::faulty, run.text()};
    // Nothing shows whether the operator's probe has done any work on the card. So to lift a mark from the kernel's
    // log, the built-in probe must pass too, where it can do work.
    if (!needs_work_ || inventory_.gpus[gpus[0]].vfio) return {};
    for (const std::size_t gpu : gpus) {
      const ProbeOutcome outcome = ask_builtin(gpu).first;
      using enum ProbeOutcome;
      has_worked_ = has_worked_ && contains(std::array{worked, answered, unusable, host_down}, outcome);
    }
    return {};
  }

  SlotResult run_builtin(const Selection& gpus) {
    SlotResult result;
    for (const std::size_t gpu : gpus) {
      if (result.end >= End::no_result) break;
      const auto [outcome, own] = ask_builtin(gpu);
      has_worked_ = has_worked_ && outcome == ProbeOutcome::worked;
      result = std::max(result, own, is_better);
    }
    return result;
  }

  std::pair<ProbeOutcome, SlotResult> ask_builtin(std::size_t index) {
    using enum ProbeOutcome;
    const Gpu& gpu = inventory_.gpus[index];
    ProbeResult run = run_fairly({.command = {installed_helper("gpuslot-probe"), gpu.id.str()},
                                  .title = "the built-in probe",
                                  .gpus = {index},
                                  .also_passes = static_cast<int>(answered)});
    const auto said = static_cast<ProbeOutcome>(run.exit_code);
    if (run.end == ProbeResult::End::stopped) return {put_off, without_result(run)};
    ProbeOutcome outcome =
        contains(std::array{worked, answered, condemned, host_down, unusable, put_off}, said) ? said : failed;
    if (run.end == ProbeResult::End::not_started) outcome = unusable;
    // A host on which the probe has never worked stays open: its jobs may bring all that they need.
    if (outcome == host_down && how_.purpose != SlotProbing::Purpose::trial &&
        !load_probe_record().builtin_on(gpu).passed_with.empty())
      return {outcome, {.end = End::faulty, .text = "the host has an outage: " + run.output, .is_outage = true}};
    if (run.exit_code > 0 && !run.output.empty()) run = {.how = "the built-in probe failed: " + run.output};
    if (outcome == put_off) return {outcome, {End::no_result, run.text()}};
    SlotResult result;
    change_probe_record([&](ProbeRecord& record) {
      BuiltinRecord own = record.builtin_on(gpu);
      if (outcome == worked || outcome == answered) {
        record.set_builtin(gpu, {versions_for(gpu), outcome == worked});
        return;
      }
      const bool counts = outcome == condemned || (outcome == failed && own.passed_with == versions_for(gpu));
      result = {counts ? End::faulty : End::unusable, run.text()};
      own.tried_with = counts ? "" : versions_in_this_boot(gpu);
      own.problem = counts ? "" : result.text;
      record.set_builtin(gpu, own);
    });
    return {outcome, result};
  }

  [[nodiscard]] SlotResult without_result(const ProbeResult& run) const {
    return {gave_way_ ? End::put_off : End::no_result, run.how};
  }

  /// Runs the order. A failure that the host, another card or a job may have caused is returned as `stopped`, which is
  /// no result.
  ProbeResult run_fairly(ProbeOrder order) {
    order.job = lease_.id;
    order.timeout = health_.timeout;
    const Selection others = cards_beside(inventory_, gpus_);
    const auto stopped = [&](const char* why) {
      return ProbeResult{ProbeResult::End::stopped, fmt::format("{} {}", order.title, why)};
    };
    for (int tries = 1;; ++tries) {
      const std::size_t place = log_.read_on();
      const std::uint64_t kills = kills_for_memory();
      ProbeResult run = probe_.run(inventory_, order, [&] { return must_stop(); });
      if (!run.unfenced.empty())
        add_once(notes_,
                 fmt::format("{} ran with no fence, and could reach the other GPUs: {}", order.title, run.unfenced));
      if (run.end != ProbeResult::End::failed) return run;
      log_.read_on();
      const auto lacked_memory = [&](std::size_t gpu) { return log_.since(place, inventory_.gpus[gpu]).lacked_memory; };
      if (kills_for_memory() != kills || is_memory_short() || std::ranges::any_of(gpus_, lacked_memory))
        return stopped("failed while the host was out of memory");
      const auto was_reset = [&](std::size_t gpu) { return log_.since(place, inventory_.gpus[gpu]).was_reset; };
      const auto is_in_reset = [&](std::size_t gpu) { return log_.since(0, inventory_.gpus[gpu]).reset != nullptr; };
      const bool may_be_excused = std::ranges::any_of(others, was_reset) || std::ranges::any_of(others, is_in_reset);
      if (!may_be_excused) return !run.is_stuck && must_stop() ? stopped("gave way to a job") : run;
      log_.await_resets(inventory_, others, [&] { return must_stop(); });
      if (run.is_stuck || tries == most_tries || must_stop() || std::ranges::any_of(others, is_in_reset))
        return stopped("failed while another card was being reset");
    }
  }

  Probe& probe_;
  const Inventory& inventory_;
  const HealthSettings& health_;
  const Selection& gpus_;
  const Lease& lease_;
  KernelLog& log_;
  const SlotProbing& how_;
  bool needs_work_ = false;  ///< the kernel's log has set a mark, which only real work on the card lifts
  bool has_worked_ = true;   ///< the probes have done work on each GPU so far, as far as can be told
  bool gave_way_ = false;
  Strings notes_;
};

}  // namespace

std::string probe_name(const Inventory& inventory, const Slot& slot) {
  const Strings command = load_probe_record().probe_of(inventory.settings.health, inventory.gpus[slot.gpus.front()]);
  return command.empty() ? "" : basename(command[0]);
}

SlotResult probe_slot(Probe& probe, const Inventory& inventory, const Selection& gpus, const Lease& lease,
                      KernelLog& log, const SlotProbing& how) {
  return SlotProber(probe, inventory, gpus, lease, log, how).in_turn();
}

bool is_probed_since(const Inventory& inventory, const Selection& gpus, Duration time) {
  const Fd file(open(paths::probe_lock, O_RDONLY | O_CLOEXEC));
  return std::ranges::all_of(gpus, [&](std::size_t gpu) {
    std::int64_t began = 0;
    return pread(file.get(), &began, sizeof began, place_in_lock(inventory.gpus[gpu])) > 0 && began > time.count();
  });
}

Duration time_for_verdict(const Inventory& inventory, std::size_t gpus) {
  return 2 * time_to_reset +
         (time_for_turn(inventory) + most_tries * (time_to_reset + time_for_probe(inventory))) * static_cast<int>(gpus);
}

}  // namespace gpuslot
