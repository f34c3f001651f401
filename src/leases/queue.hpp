#pragma once

#include <map>

#include "leases/table.hpp"
#include "policy/decide.hpp"

namespace gpuslot {

/// A request's place in the queue, once it has one. Listing the queue takes time in line with its length, so a job that
/// waits does it twice: once it has joined, and when the waiter before it has left.
class QueuePlace {
 public:
  explicit QueuePlace(const Table& table) : table_(table) {}

  void join(Waiter& waiter, bool first);
  /// False if it had no place, or another process has taken it away.
  bool leave();
  [[nodiscard]] const std::optional<QueueEntry>& entry() const { return entry_; }
  /// With no place, that is the whole queue.
  QueueEntries list_ahead(const TableContents& contents);

 private:
  const Table& table_;
  std::optional<QueueEntry> entry_;
  /// None of the ordinary line is before it, and nobody who arrives later can be.
  bool heads_the_line_ = false;
};

/// The waiters before one request. Each is read at most once, and only if the decision depends on it.
class QueueAhead {
 public:
  /// `explains` if it is to say why it waits.
  QueueAhead(const Table& table, QueuePlace& own, bool explains) : table_(table), own_(own), explains_(explains) {}

  /// decide(), with as much of the queue as it takes.
  Decision decide(const Inventory& inventory, const Conditions& conditions, const TableContents& contents,
                  const LeaseRequest& request);
  /// The request's place in the queue, from 1.
  std::size_t place(const Inventory& inventory, const TableContents& contents, const LeaseRequest& request);
  /// Those that were found dead.
  [[nodiscard]] QueueEntries ended() const;

 private:
  struct Queue {
    std::vector<Waiter> earlier;
    std::vector<Waiter> later;
  };
  Queue read_all(const TableContents& contents);
  const std::optional<Waiter>& read(const QueueEntry& entry);

  const Table& table_;
  QueuePlace& own_;
  bool explains_;
  std::map<QueueEntry, std::optional<Waiter>> read_;
};

}  // namespace gpuslot
