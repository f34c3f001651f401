// The leases and the queue: one file each, in a sticky directory, so that only its owner and root can remove it.
// One whose processes have died counts for nothing, whether or not anyone has removed its file.
#pragma once

#include "policy/order.hpp"
#include "sys/lock.hpp"

namespace gpuslot {

struct TableContents {
  Leases leases;  ///< the live ones, oldest first
  Leases ended;
  std::vector<QueueEntry> queue;  ///< in order, and not yet read: of a long queue, a waiter needs only a few
  Strings presences;
  LastServed served;
};

class Table {
 public:
  enum class Access { read, change };
  /// Anyone may read. Changes take the group gpuslot.
  explicit Table(Access access);

  /// Needed to add a lease, and for nothing else. Check the result.
  [[nodiscard]] FileLock try_lock(Duration timeout) const;
  /// Throws Exit::timed_out, naming the process that has it.
  void with_lock(Duration timeout, const std::function<void()>& action) const;
  /// Under the lock: throws if it no longer keeps anyone out.
  void check_lock() const;

  [[nodiscard]] TableContents read() const;
  /// Adds the leases that are new, as live ones, and lists the queue again. It reads nothing but new files.
  void read_additions(TableContents& contents) const;
  /// Nothing if it has left the queue or died, or its time has run out.
  [[nodiscard]] std::optional<Waiter> read_waiter(const QueueEntry& entry) const;
  [[nodiscard]] std::vector<Waiter> read_queue(const TableContents& contents) const;

  /// Under the lock: stores the lease, in place of the file that it had, if any.
  void store(Lease& lease) const;
  /// For root, under the lock: stores the lease as its user's, under the name that it had. False if that is no name of
  /// a lease of its.
  [[nodiscard]] bool restore(Lease lease) const;
  /// Under the lock, for a fair queue: notes that the user has got this lease.
  void note_served(const Lease& lease) const;
  /// Puts the waiter last in the queue, or first. It takes no lock, so a stuck one costs nobody their place.
  void enqueue(Waiter& waiter, bool first = false) const;
  /// Whether it was this call that removed it.
  bool remove(const std::string& file) const;

  /// Removes a lease and logs for how long it was held.
  bool release(const Lease& lease, const std::string& message = "", std::optional<int> exit_code = std::nullopt) const;
  /// Removes, where we may, the ended leases, these waiters' files, and the FIFOs of waiters that have died.
  void sweep(const TableContents& contents, const Strings& ended_waiters) const;
  /// The same, for the whole table.
  void sweep() const;

 private:
  void write(const std::string& name, const std::string& text, std::optional<uid_t> owner = {}) const;

  Fd directory_;
  Fd lock_;
};

/// Whether the lease has neither lapsed nor lost all its processes.
bool is_live(const Lease& lease);
/// Whether it is live, and has not been given back.
bool still_holds(const Lease& lease);

/// False if the waiter surely has other requests than these.
bool may_ask_for(const QueueEntry& entry, const Strings& requests);

}  // namespace gpuslot
