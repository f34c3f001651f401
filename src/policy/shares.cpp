// The core's watch on the holders that share a GPU by memory, since no driver keeps a process within its share.
#include "policy/core.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// A holder that fails within this time of being crowded out of its share has the failure put down to the crowding.
constexpr Duration time_to_fail_of_crowding = std::chrono::minutes(1);

std::uint64_t excess_of(const Lease& lease) {
  const std::uint64_t used = lease.share ? lease.share->used.value_or(0) : 0;
  return used - std::min(used, lease.needs.vram);
}

/// Describes the use of a holder that is over its share. The use is rounded up, so that it never reads as the share
/// itself.
std::string use_text(const Lease& lease) {
  return fmt::format("{} MiB of the memory of {}, and its share is {}",
                     ((lease.needs.vram + excess_of(lease) - 1) >> 20) + 1, join(lease.held.slots, ", "),
                     format_size(lease.needs.vram));
}

}  // namespace

// If the holders' excesses leave too little for a share on this lease's GPU, returns the lease with the largest excess,
// and otherwise null. Each holder there that keeps within its share gets the crowding noted as its excuse.
const Lease* Core::note_crowding(const Lease& lease) {
  const Selection gpus = held_gpus(inventory_, lease);
  if (gpus.empty()) return nullptr;
  const Sharing sharing = leased_capacities(inventory_, leases_and_offers())[gpus[0]].sharing;
  if (sharing.holders < 2 || sharing.promised <= sharing.room) return nullptr;
  std::vector<Lease*> sharers;
  for (Lease& each : leases_) {
    if (each.share && each.held.gpus == lease.held.gpus) sharers.push_back(&each);
  }
  const Lease* worst = *std::ranges::max_element(sharers, {}, [](const Lease* each) { return excess_of(*each); });
  if (excess_of(*worst) == 0) return nullptr;
  for (Lease* each : sharers) {
    if (excess_of(*each) > 0 || each->nesting.root == worst->id) continue;
    each->share.value().crowded_by = fmt::format("{} used {}", worst->describe(), use_text(*worst));
    each->share.value().crowded_at = now_;
    actions_.emplace_back(action::Store{*each});
  }
  return worst;
}

void Core::keep_share(Lease& lease, Progress& progress, std::optional<std::uint64_t> used) {
  if (!lease.share || is_enclosed(lease)) return;
  const std::uint64_t excess_before = excess_of(lease);
  const bool was_unreadable = std::exchange(lease.share->is_unreadable, !used);
  const auto used_before = std::exchange(lease.share->used, used);
  if (used_before != used || was_unreadable != lease.share->is_unreadable) actions_.emplace_back(action::Store{lease});
  if (excess_of(lease) < excess_before || (was_unreadable && used)) next_observation_ = now_;

  const bool is_over = excess_of(lease) > 0;
  const bool was_over = std::exchange(progress.is_over_share, is_over);
  if (is_over && !was_over) {
    actions_.emplace_back(action::Warn{lease, fmt::format("warning: the job uses {}. It will be ended if that leaves "
                                                          "too little for another's share",
                                                          use_text(lease))});
  }
  // One reading may have caught a peak, so a holder is ended only after two such readings in a row.
  const Lease* worst = nullptr;
  if (is_over) worst = note_crowding(lease);
  const bool is_crowding = worst == &lease;
  const bool was_crowding = std::exchange(progress.is_crowding, is_crowding);
  if (!was_crowding || !is_crowding) return;
  const std::string why = fmt::format("it used {}. That left too little for another's share", use_text(lease));
  terminate(lease, {.why = "the job was ended, as " + why, .at_limit = true}, why);
}

// A holder fails within moments of finding no memory, so its verdict comes with a fresh reading of its neighbours' use.
void Core::excuse_if_crowded(Lease& lease, Ruling& ruling) {
  if (!lease.share || !lease.result || lease.result->kind != WorkResult::Kind::failed || lease.termination) return;
  for (Lease& each : leases_) {
    const auto used = ruling.memory_used.find(each.id);
    if (used == ruling.memory_used.end() || !each.share) continue;
    each.share->used = used->second;
    if (excess_of(each) > 0) measure_soon(progress_.at(each.id));
  }
  ruling.memory_used.clear();
  note_crowding(lease);
  const VramShare& share = *lease.share;
  if (share.crowded_by.empty() || lease.result->time > share.crowded_at + time_to_fail_of_crowding) return;
  ruling.blames_host = true;
  ruling.lines.push_back("its failure counts as the host's, as too little memory was left for its share: " +
                         share.crowded_by);
  progress_.at(lease.id).was_crowded_out = true;
}

}  // namespace gpuslot
