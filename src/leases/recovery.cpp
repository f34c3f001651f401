#include "leases/recovery.hpp"

#include <algorithm>

#include "sys/error.hpp"

namespace gpuslot {
namespace {

/// The log is the group's to write, so its leases are as untrusted as the table's.
std::vector<Claim> unreleased() {
  std::map<std::string, std::string> texts;
  for (Event& event : read_history().events) {
    if (event.type == "leased" && !event.lease.empty()) texts[event.lease_file] = std::move(event.lease);
    if (event.type == "released") texts.erase(event.lease_file);
  }
  std::vector<Claim> leases;
  for (const auto& [file, text] : texts) {
    try {
      leases.push_back(parse_claim(text));
      leases.back().file = file;
    } catch (const std::exception&) {
      continue;
    }
  }
  return leases;
}

/// On proof: a holder in another pid namespace would have its lease for good.
bool is_held(const Claim& lease) {
  const auto lives = [](const ProcessId& process) { return static_cast<bool>(look_at(process).pidfd); };
  return lease.is_logged() && std::ranges::any_of(lease.processes, lives);
}

}  // namespace

void recover_leases(const Table& table, bool table_was_lost) {
  std::vector<Claim> logged = unreleased();
  std::erase_if(logged, [](const Claim& lease) { return !is_held(lease); });
  if (logged.empty()) return;
  const auto lock = table.lock();
  Claims claims = table.read_leases();
  // A damaged lease is judged by one pid, and so may seem to have ended while the holder's other process lives.
  claims.leases.insert(claims.leases.end(), claims.ended.begin(), claims.ended.end());
  for (const Claim& lease : logged) {
    const auto there = std::ranges::find(claims.leases, lease.file, &Claim::file);
    const bool wanted = there != claims.leases.end() ? there->damaged : table_was_lost || !lease.is_acquired();
    if (wanted && table.restore(lease))
      tell("restored the lease of " + lease.holder() + " on " + join(lease.slots, ", "));
  }
}

}  // namespace gpuslot
