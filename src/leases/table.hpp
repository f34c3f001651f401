// The leases and the queue: one file a claim, in a sticky folder, so that only its owner and root can remove it.
// A claim whose processes have died counts for nothing, whether or not anyone has removed its file.
#pragma once

#include "leases/claim.hpp"
#include "sys/lock.hpp"

namespace gpuslot {

/// What the name of a waiter's file tells.
struct Place {
  std::uint64_t ticket = 0;
  std::string file;

  /// False if it surely has other requests than these.
  [[nodiscard]] bool may_ask_for(const Strings& requests) const;
};

struct Claims {
  std::vector<Claim> leases;
  std::vector<Claim> queue;   ///< in order of arrival
  std::vector<Place> unread;  ///< the queue, where only the leases were read
  std::vector<Claim> ended;
};

class Table {
 public:
  enum class Access { read, change };
  /// Anyone may read. Changes take the group gpuslot.
  explicit Table(Access access);

  /// Needed to add a claim, and never held while waiting. Without the right to change, there is nothing to hold.
  [[nodiscard]] std::optional<FileLock> lock() const;

  [[nodiscard]] Claims read() const;
  /// Leaves the queue unread: of a long one, a waiter needs only a few.
  [[nodiscard]] Claims read_leases() const;
  /// Reads one of `claims.unread`, and returns it if it is still waiting. If it has ended, adds it to those.
  std::optional<Claim> read_waiter(const Place& place, Claims& claims) const;

  /// Stores the lease, in place of the file that the claim had, if any.
  void store(Claim& lease) const;
  void enqueue(Claim& waiter) const;
  /// For root: stores the lease as its user's, under the name that it had. False if that is no name of a lease of its.
  [[nodiscard]] bool restore(const Claim& lease) const;
  /// Whether it was this call that removed it.
  bool remove(const Claim& claim) const;

  /// Removes a lease and logs for how long it was held.
  bool release(const Claim& lease, const std::string& message = "") const;
  /// Removes those of the ended claims that we may.
  void sweep(const Claims& claims) const;

 private:
  void write(const std::string& name, const Claim& claim, std::optional<uid_t> owner = {}) const;

  Fd folder_;
  Fd lock_;
};

}  // namespace gpuslot
