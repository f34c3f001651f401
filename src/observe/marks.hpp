// The marks that root has put on GPUs. Offline and unhealthy marks name a GPU by its number, and so follow the card as
// its slot does.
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
  bool by_kernel = false;  ///< the mark comes from the kernel's log, and not from a probe
  bool is_outage = false;  ///< the probe could not run through the host's fault
  Duration first = since;  ///< when the first mark was set, if this mark has replaced earlier ones
};

using Marks = std::vector<Mark>;

constexpr std::size_t largest_marks = 16 * mebibyte;

std::string marks_text(const Marks& marks);
/// Reads a file of marks. Returns nullopt if there is no such file, and throws if the file is damaged.
std::optional<Marks> read_marks(const char* path);

Selection marked_gpus(const Inventory& inventory, const Mark& mark);

/// Reads the marks from their copy under /run, which a full disk cannot affect.
Marks load_marks();

/// Returns the first unhealthy mark on any of these GPUs, preferring a mark that comes from the kernel's log.
std::optional<Mark> unhealthy_mark(const Inventory& inventory, const Selection& gpus);

/// Returns the GPUs that `drain` has closed to new holders. Unlike the other marks, a drain ends at the next boot.
Selection drained_gpus(const Inventory& inventory);
/// Returns the drained GPUs, each with the operator's reason or "".
std::map<std::size_t, std::string> drain_reasons(const Inventory& inventory);

/// Drains or resumes GPUs. If `gpus` is nullopt, that means the whole host, including cards that come later. Needs root
/// and the operator's lock.
void set_drained(const Inventory& inventory, const std::optional<Selection>& gpus, bool drained,
                 const std::string& reason);

}  // namespace gpuslot
