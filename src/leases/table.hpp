// The leases and the queue: one file each, in a sticky directory, so that only its owner and root can remove it.
// The queue can be long, so it has a directory of its own. The few waiters that go first stand beside the leases.
// One whose processes have died counts for nothing, whether or not anyone has removed its file.
#pragma once

#include "policy/order.hpp"
#include "sys/lock.hpp"

namespace gpuslot {

/// In order, and not yet read: of a long queue, a waiter needs only a few.
using QueueEntries = std::vector<QueueEntry>;

struct TableContents {
  Leases leases;  ///< the live ones, oldest first
  Leases ended;
  QueueEntries front;
  LastServed served;
};

class Table {
 public:
  enum class Access { read, change };
  /// Anyone may read. Changes take the group gpuslot.
  explicit Table(Access access);

  /// Needed to add a lease. Check the result.
  [[nodiscard]] FileLock try_lock(Duration timeout) const;
  /// Throws Exit::timed_out, naming the process that has it.
  void with_lock(Duration timeout, const std::function<void()>& action) const;
  /// Under the lock: throws if it no longer keeps anyone out.
  void check_lock() const;

  [[nodiscard]] TableContents read() const;
  /// Adds the leases that are new, as live ones, and lists the queue's front again. It reads nothing but new files.
  void read_additions(TableContents& contents) const;
  [[nodiscard]] QueueEntries list_ordinary_line(std::uint64_t last_ticket = UINT64_MAX) const;
  /// The front, and then the ordinary line.
  [[nodiscard]] QueueEntries list_queue(const TableContents& contents) const;
  /// Nothing if it has left the queue or died, or its time has run out.
  [[nodiscard]] std::optional<Waiter> read_waiter(const QueueEntry& entry) const;
  [[nodiscard]] std::vector<Waiter> read_queue(const TableContents& contents) const;

  /// Stores the lease, in place of the file that it had, if any. That takes the lock, unless the lease changes no count
  /// of holders: it is inside another, or others have had time to see its earlier file.
  void store(Lease& lease) const;
  /// Takes the lock and stores it.
  void update(Lease& lease) const;
  /// Under the lock, for a fair queue: notes that the user has got this lease.
  void note_served(const Lease& lease) const;
  /// Puts the waiter last in the queue, or first. It takes no lock, so a stuck one costs nobody their place.
  void enqueue(Waiter& waiter, bool first) const;
  /// Whether it was this call that removed it.
  bool remove(const std::string& file) const;
  bool remove(const QueueEntry& entry) const;

  /// Renames the lease's file, so that only one process logs its end. Returns whether that is this one.
  [[nodiscard]] bool claim_end(Lease& lease) const;
  /// Removes and logs, where we may, these waiters' files and FIFOs.
  void sweep_waiters(const QueueEntries& ended) const;
  /// The same, for all in the queue that have ended.
  void sweep_queue(const TableContents& contents) const;

 private:
  [[nodiscard]] const Fd& directory_of(const QueueEntry& entry) const;

  Fd directory_;
  mutable Fd queue_;  ///< opened when it is first needed
  Fd lock_;
};

inline Leases live_leases() { return Table(Table::Access::read).read().leases; }
/// Whether it has neither lapsed, nor lost all its processes, nor been given back.
bool still_holds(const Lease& lease);

/// Whether the waiter's id begins with this.
bool has_id(const QueueEntry& entry, std::string_view id);
/// False if the waiter surely has other requests than these.
bool may_ask_for(const QueueEntry& entry, const Strings& requests);

}  // namespace gpuslot
