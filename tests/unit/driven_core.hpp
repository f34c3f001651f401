// A core whose actions are carried out at once, on a host where nothing goes wrong, and whose clock the test moves.
#pragma once

#include <set>

#include "hosts.hpp"
#include "policy/core.hpp"

namespace gpuslot::testing {

class DrivenCore {
 public:
  explicit DrivenCore(Inventory inventory) : core(std::move(inventory), {}, now) {}

  /// A request as `run` makes it. Its id is that letter, 32 times.
  static LeaseRequest run_request(char id, uid_t user, const std::string& wanted) {
    const ProcessId process{id};
    return {.id = std::string(32, id), .holder = {.uid = user, .processes = {process, process}}, .needs = {{wanted}}};
  }

  void ask(LeaseRequest request) {
    request.arrival = now;
    core.ask(std::move(request));
    settle();
  }

  void pass(Duration time) {
    for (const Duration end = now + time; now < end; settle()) {
      now = std::clamp(core.next_time().value_or(end), now + Duration(1), end);
      core.set_time(now);
    }
  }

  void settle() {
    for (Actions actions; !(actions = core.advance()).empty();) {
      for (const Action& action : actions) std::visit([this](const auto& each) { carry_out(each); }, action);
    }
  }

  Duration now = std::chrono::hours(1);
  Core core;
  /// "SECONDS ID TEXT" for each grant, warning, signal and end, with the seconds since the start and the id's letter.
  Strings story;
  std::map<char, UseReading::Kind> use;  ///< idle, unless it is here
  std::set<char> ignores_sigterm;
  std::map<char, Remains> leftovers;
  std::map<char, Aftermath> aftermaths;
  Ruling ruling;
  std::vector<CardFault> faults;
  bool has_outage = false;
  /// In the place of `use`.
  std::function<UseReading(const Lease&)> read_use;
  std::set<char> cannot_be_killed;
  std::map<char, std::uint64_t> memory;  ///< that each uses; none, unless it is here
  Condition condition;                   ///< of each GPU

 private:
  void note(const Lease& lease, const std::string& text) {
    story.push_back(fmt::format("{} {} {}",
                                std::chrono::duration_cast<std::chrono::seconds>(now - std::chrono::hours(1)).count(),
                                lease.id[0], text));
  }

  void carry_out(const action::Observe& /*observe*/) {
    Conditions conditions(core.inventory().gpus.size(), condition);
    for (const CardFault& fault : faults)
      conditions.at(core.inventory().find({fault.gpu}).at(0)).state = State::unhealthy;
    if (has_outage) conditions.assign(conditions.size(), {.state = State::unhealthy, .is_outage = true});
    core.observed({conditions});
  }
  void carry_out(const action::WatchCards& /*watch*/) { core.watched(faults); }
  void carry_out(const action::Recover& recover) { note({"-"}, "recovers " + recover.gpus.at(0).str()); }
  void carry_out(const action::Recheck& /*recheck*/) {
    note({"-"}, "probes again");
    core.rechecked();
  }
  void carry_out(const action::Offer& offer) {
    note(offer.lease, "gets " + join(offer.lease.held.slots, ","));
    core.take(offer.lease);
    core.begin(offer.lease.id, {});
  }
  void carry_out(const action::Warn& warning) { note(warning.lease, warning.text); }
  void carry_out(const action::Measure& measure) {
    if (read_use) return core.measured(measure.lease.id, read_use(measure.lease));
    const auto found = use.find(measure.lease.id[0]);
    const UseReading::Kind kind = found == use.end() ? UseReading::Kind::idle : found->second;
    core.measured(
        measure.lease.id,
        {.kind = kind, .is_stalled = kind == UseReading::Kind::idle, .memory_used = memory[measure.lease.id[0]]});
  }
  void carry_out(const action::Signal& signal) {
    using enum action::Signal::Kind;
    const std::string& id = signal.lease.id;
    if (cannot_be_killed.contains(id[0])) return core.found_remains(id, {.count = 1});
    if (signal.kind != none) note(signal.lease, signal.kind == term ? "SIGTERM" : "SIGKILL");
    const bool lives = signal.kind != kill && ignores_sigterm.contains(id[0]);
    core.found_remains(id, {.count = lives ? 1U : 0U});
    if (lives) return;
    leftovers.erase(id[0]);
    for (const Lease& inner : signal.inside) core.finish(inner.id, 1, false);
    core.finish(id, 1, false);
  }
  void carry_out(const action::Inspect& inspect) {
    core.found_remains(inspect.lease.id, leftovers[inspect.lease.id[0]]);
  }
  void carry_out(const action::CloseFence& close) { core.fence_closed(close.lease.id, FenceState::closed); }
  void carry_out(const action::Reject& reject) { note({reject.request.id}, "is refused"); }
  void carry_out(const action::TellEnd& end) { aftermaths.try_emplace(end.lease.id[0], end.aftermath); }
  void carry_out(const action::Judge& judge) { core.judged(judge.lease.id, ruling); }
  void carry_out(const action::Dismiss& dismiss) {
    exit_codes_[dismiss.request.id[0]] = 143;
    note({dismiss.request.id}, "is cancelled, as " + dismiss.why);
  }
  void carry_out(const action::FindEndings& find) {
    std::vector<PredecessorsEnd> ends;
    for (const Predecessor& job : find.jobs) ends.push_back({job, exit_codes_.at(job.id[0]) == 0 ? "" : "has failed"});
    core.found_endings(ends);
  }
  void carry_out(const action::Release& release) {
    exit_codes_[release.lease.id[0]] = release.lease.result.value().exit_code.value_or(-1);
    note(release.lease, fmt::format("ends with {}", release.lease.result.value().exit_code.value_or(-1)));
  }
  template <typename Other>
  void carry_out(const Other& /*other*/) {}

  std::map<char, int> exit_codes_;
};

}  // namespace gpuslot::testing
