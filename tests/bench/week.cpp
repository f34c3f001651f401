// A seeded week on eight GPUs, on the service's own core with a simulated clock. docs/measurements.md has the mix.
// usage: week [SEED]
#include <cmath>
#include <cstdio>
#include <random>
#include <set>

#include "policy/core.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

using std::chrono::hours;
using std::chrono::minutes;

constexpr unsigned gpus_in_week = 8;
constexpr Duration length_of_week = hours(7 * 24);
constexpr Duration between_arrivals = minutes(17);

struct WeeksJob {
  Duration arrival{};
  std::string request = "any";
  std::uint64_t vram = 0;
  Duration work{};  ///< how long it takes with a GPU to itself
  Duration limit{};
};

std::vector<WeeksJob> make_jobs(std::uint64_t seed) {
  std::mt19937_64 numbers(seed);
  const auto uniform = [&] { return std::ldexp(static_cast<double>(numbers() >> 11), -53); };
  const auto between = [&](Duration least, Duration most) {  // evenly on a logarithmic scale
    return from_seconds(in_seconds(least) * std::pow(in_seconds(most) / in_seconds(least), uniform()));
  };
  std::vector<WeeksJob> jobs;
  for (Duration now = hours(1);
       (now += from_seconds(-in_seconds(between_arrivals) * std::log(1 - uniform()))) < length_of_week;) {
    WeeksJob& job = jobs.emplace_back(WeeksJob{now});
    const double kind = uniform();
    if (kind < 0.45) {
      job.vram = (4 + numbers() % 13) << 30;
      job.work = between(minutes(10), hours(4));
    } else if (kind < 0.8) {
      job.work = between(minutes(2), minutes(30));
    } else if (kind < 0.98) {
      job.request = uniform() < 0.25 ? "any-2" : "any";
      job.work = between(hours(1), hours(8));
    } else {
      job.request = "all";
      job.work = between(minutes(20), hours(1));
    }
    job.limit = from_seconds(in_seconds(job.work) * (2 + uniform()));
  }
  return jobs;
}

/// A small job keeps a quarter of a GPU busy, and each neighbour costs it 5% besides.
double speed_among(std::size_t sharers) {
  const auto count = static_cast<double>(sharers);
  return std::min(1.0, 4 / count) / (1 + 0.05 * (count - 1));
}

Inventory weeks_host(bool backfills) {
  Inventory inventory;
  inventory.settings.queue.backfill = backfills;
  inventory.settings.health.foreign = false;
  for (unsigned number = 0; number < gpus_in_week; ++number) {
    inventory.gpus.push_back({.id = {.pci = PciAddress{0, number + 1}}, .vram = std::uint64_t{48} << 30});
    inventory.slots.push_back({fmt::format("slot{}", number), {number}});
  }
  return inventory;
}

class Week {
 public:
  Week(const std::vector<WeeksJob>& jobs, bool shares, bool backfills)
      : jobs_(jobs), shares_(shares), core_(weeks_host(backfills), {}, now_) {}

  std::string run() {
    for (std::size_t next = 0; next < jobs_.size() || !work_left_.empty(); settle()) {
      pass_until(next < jobs_.size() ? jobs_[next].arrival : Duration::max());
      if (next < jobs_.size() && now_ == jobs_[next].arrival) ask(next++);
    }
    std::ranges::sort(waits_);
    std::ranges::sort(waits_for_all_);
    return fmt::format("{:8.1f}{:8.1f}{:8.1f}{:8.1f}{:8.1f}{:8}", in_seconds(waits_.at(waits_.size() / 2)) / 60,
                       in_seconds(waits_.at(waits_.size() * 9 / 10)) / 60,
                       in_seconds(waits_for_all_.at(waits_for_all_.size() / 2)) / 60, idle_seconds_ / 3600,
                       idle_seconds_beside_small_ / 3600, cut_short_);
  }

 private:
  void ask(std::size_t number) {
    const WeeksJob& job = jobs_[number];
    const ProcessId process{static_cast<pid_t>(number + 1)};
    LeaseRequest request{.id = std::to_string(number), .holder = {.uid = 1000, .processes = {process, process}}};
    request.needs = {.requests = {job.request}, .vram = shares_ ? job.vram : 0};
    request.arrival = now_;
    request.time_limit = job.limit;
    core_.ask(request);
    ++waiting_;
    waiting_for_all_ += job.request == "all" ? 1 : 0;
  }

  [[nodiscard]] double speed_of(const Lease& lease) const {
    const auto is_beside = [&](const Lease& other) { return other.held.gpus == lease.held.gpus; };
    return speed_among(static_cast<std::size_t>(std::ranges::count_if(core_.leases(), is_beside)));
  }

  /// Or until a job's work is done or its time is up, if that is sooner.
  void pass_until(Duration moment) {
    std::set<GpuId> held;
    for (const Lease& lease : core_.leases()) {
      moment = std::min(
          {moment, lease.ends.value_or(moment), now_ + from_seconds(work_left_.at(lease.id) / speed_of(lease))});
      held.insert(lease.held.gpus.begin(), lease.held.gpus.end());
    }
    const double passed = in_seconds(moment - std::exchange(now_, moment));
    const double idle = passed * static_cast<double>(gpus_in_week - held.size());
    if (waiting_ > 0) idle_seconds_ += idle;
    if (waiting_ > waiting_for_all_) idle_seconds_beside_small_ += idle;
    core_.set_time(now_);
    for (const Lease& lease : core_.leases()) work_left_.at(lease.id) -= passed * speed_of(lease);
    for (const Lease& lease : Leases(core_.leases())) {
      const bool is_done = work_left_.at(lease.id) < 0.01;
      if (!is_done && lease.ends > now_) continue;
      cut_short_ += is_done ? 0 : 1;
      work_left_.erase(lease.id);
      core_.finish(lease.id, 0, false);
    }
  }

  void settle() {
    for (Actions actions; !(actions = core_.advance()).empty();) {
      for (const Action& action : actions) std::visit([this](const auto& each) { carry_out(each); }, action);
    }
  }

  void carry_out(const action::Observe& /*observe*/) {
    core_.observed({Conditions(gpus_in_week, {.idle_vram = 1 << 29})});
  }
  void carry_out(const action::Offer& offer) {
    const Lease& lease = offer.lease;
    work_left_[lease.id] = in_seconds(jobs_.at(std::stoul(lease.id)).work);
    waits_.push_back(lease.waited);
    if (offer.gpus.size() == gpus_in_week) waits_for_all_.push_back(lease.waited);
    --waiting_;
    waiting_for_all_ -= offer.gpus.size() == gpus_in_week ? 1 : 0;
    core_.take(lease);
  }
  void carry_out(const action::Judge& judge) { core_.judged(judge.lease.id, {}); }
  /// No job is idle or over its share, so the looks at them stay unanswered.
  template <typename Other>
  void carry_out(const Other& /*other*/) {}

  const std::vector<WeeksJob>& jobs_;
  const bool shares_;
  Duration now_ = hours(1);
  Core core_;
  std::map<std::string, double> work_left_;  ///< seconds, by the holders' ids
  std::size_t waiting_ = 0;
  std::size_t waiting_for_all_ = 0;
  std::vector<Duration> waits_;
  std::vector<Duration> waits_for_all_;
  double idle_seconds_ = 0;
  double idle_seconds_beside_small_ = 0;
  unsigned cut_short_ = 0;
};

}  // namespace
}  // namespace gpuslot

int main(int argc, char** argv) {
  using namespace gpuslot;
  const auto jobs = make_jobs(parse_number<std::uint64_t>(argc > 1 ? argv[1] : "1").value_or(1));
  std::puts(fmt::format("{} jobs. Minutes of waiting: the median, the 90th percentile, the median for all eight GPUs.\n"
                        "GPU hours that stand idle: while anyone waits, and while a job for one or two GPUs does.\n"
                        "Last, the jobs that their limit cuts short.",
                        jobs.size())
                .c_str());
  for (const auto& [label, shares, backfills] :
       {std::tuple{"neither", false, false}, {"backfill", false, true}, {"--vram", true, false}, {"both", true, true}})
    std::puts(fmt::format("{:10}{}", label, Week(jobs, shares, backfills).run()).c_str());
}
