// The leases and the queue: one file a claim, in a sticky folder, so that only its owner and root can remove it.
// A claim whose processes have died counts for nothing, whether or not anyone has removed its file.
#pragma once

#include <limits>

#include "leases/claim.hpp"
#include "sys/lock.hpp"

namespace gpuslot {

struct Claims {
  std::vector<Claim> leases;
  std::vector<Claim> queue;  ///< in order of arrival
  std::vector<Claim> ended;
};

class Table {
 public:
  enum class Access { read, change };
  /// Anyone may read. Changes take the group gpuslot.
  explicit Table(Access access);

  /// Needed to add a claim, and never held while waiting. Without the right to change, there is nothing to hold.
  [[nodiscard]] std::optional<FileLock> lock() const;

  /// Of the queue, only those that arrived before the given ticket.
  [[nodiscard]] Claims read(std::uint64_t before = std::numeric_limits<std::uint64_t>::max()) const;

  /// Stores the lease, in place of the file that the claim had, if any.
  void store(Claim& lease) const;
  void enqueue(Claim& waiter) const;
  /// Whether it was this call that removed it.
  bool remove(const Claim& claim) const;

  /// Removes a lease and logs for how long it was held.
  bool release(const Claim& lease, const std::string& message = "") const;
  /// Removes those of the ended claims that we may.
  void sweep(const Claims& claims) const;

 private:
  void write(const std::string& name, const Claim& claim) const;

  Fd folder_;
  Fd lock_;
};

}  // namespace gpuslot
