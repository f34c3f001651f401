#pragma once

#include <map>

#include "leases/table.hpp"
#include "policy/decide.hpp"

namespace gpuslot {

/// The waiters before one request. Each is read at most once, and only if the decision depends on it.
class QueueAhead {
 public:
  /// `own` is the request's place, if it has one.
  QueueAhead(const Table& table, std::optional<QueueEntry> own) : table_(table), own_(std::move(own)) {}

  /// decide(), with as much of the queue as it takes.
  Decision decide(const Inventory& inventory, const Conditions& conditions, const TableContents& contents,
                  const LeaseRequest& request);
  /// The request's place in the queue, from 1.
  std::size_t place(const Inventory& inventory, const TableContents& contents, const LeaseRequest& request);
  /// The files of those that were found dead.
  [[nodiscard]] Strings ended() const;

 private:
  struct Queue {
    std::vector<Waiter> earlier;
    std::vector<Waiter> later;
  };
  Queue read_all(const TableContents& contents);
  const std::optional<Waiter>& read(const QueueEntry& entry);

  const Table& table_;
  std::optional<QueueEntry> own_;
  std::map<std::string, std::optional<Waiter>> read_;
};

}  // namespace gpuslot
