// A monitor's count of its holder's idle time, and the idle limits.
#pragma once

#include "faults/holder_work.hpp"
#include "inventory/store.hpp"
#include "leases/idle_note.hpp"

namespace gpuslot {

/// How long before a time or idle limit its holder is warned.
inline Duration warning_ahead_of(Duration limit) { return std::min<Duration>(limit / 10, std::chrono::minutes(5)); }

/// Warns if the holder's own idle limit can never act.
void warn_of_idle_limit(const Inventory& inventory, const Lease& lease);

class IdleWatch {
 public:
  /// What the holder is to be told.
  struct News {
    std::string warning;
    std::string end;  ///< why it is to be ended now
  };

  /// The lease must outlast it.
  IdleWatch(const Inventory& inventory, const Lease& lease);

  /// The uptime of the next look; nothing if this lease needs none.
  [[nodiscard]] std::optional<Duration> next_look() const { return next_look_; }
  /// It never throws.
  News look_if_due();

 private:
  News look();
  Activity measure(const Leases& leases);
  News apply_limits(std::optional<Duration> of_slots, const TableContents& contents);
  [[nodiscard]] bool is_wanted(const TableContents& contents) const;

  const Lease& lease_;
  StoredInventory stored_;  ///< a new limit holds for those who hold the slot already
  std::optional<Duration> next_look_;
  Duration last_look_;
  Duration idle_since_;
  HolderWork last_{{"it has not been read yet"}};
  IdleNote note_;
  std::optional<Duration> own_end_;   ///< uptime; set by a warning
  std::optional<Duration> slot_end_;  ///< the same, for a slot's limit
  bool has_said_unreadable_ = false;
};

}  // namespace gpuslot
