// What root has marked GPUs as. Offline and unhealthy marks name a GPU by its number, and so follow the card as its
// slot does.
#pragma once

#include "inventory/inventory.hpp"
#include "policy/capacity.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"

namespace gpuslot {

struct Mark {
  unsigned number = 0;
  bool whole_card = false;  ///< set on a card that was not split, so it covers any partitions that come later
  State state = State::offline;
  std::string reason;
  Duration since = unix_time();
  bool by_kernel = false;  ///< its log has set it, and not a probe
  bool is_outage = false;  ///< the probe could not run through the host's fault
  Duration first = since;  ///< when the first of the marks was set that this one has replaced
};

using Marks = std::vector<Mark>;

constexpr std::size_t largest_marks = 16 * mebibyte;

std::string marks_text(const Marks& marks);
/// Nothing if there is no such file.
std::optional<Marks> read_marks(const char* path);

Selection marked_gpus(const Inventory& inventory, const Mark& mark);

/// The copy under /run, which a full disk cannot touch.
Marks load_marks();

/// The first unhealthy mark on any of these GPUs; one of the kernel's, if there is one.
std::optional<Mark> unhealthy_mark(const Inventory& inventory, const Selection& gpus);

/// Those that `drain` has closed to new holders. Unlike the other marks, this ends with the boot.
Selection drained_gpus(const Inventory& inventory);
/// The same, each with the operator's reason or "".
std::map<std::size_t, std::string> drain_reasons(const Inventory& inventory);

/// For root, under the operator's lock. With no GPUs it means the whole host, cards that come later included.
void set_drained(const Inventory& inventory, const std::optional<Selection>& gpus, bool drained,
                 const std::string& reason);

}  // namespace gpuslot
