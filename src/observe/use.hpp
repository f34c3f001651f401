// Which processes are really using which GPU.
#pragma once

#include "hardware/vendor_tools.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

struct UseSearch {
  enum class Depth {
    compute,  ///< only what the drivers list, which takes no walk through /proc
    pick,     ///< enough to tell whether a GPU is in use, with what `check` last noted
    all,      ///< every process that can be seen now, and nothing that was only noted
  };

  /// Asks the vendors' libraries. A hook loads none, and relies on what `check` last noted.
  VendorUsage (*ask_libraries)(const UseQuery& query) = nullptr;
  /// Whether the search, if root runs it, may store the idle memory that it finds, for the next pick.
  bool may_note = false;
  Depth depth = Depth::pick;
  bool wants_memory = false;  ///< as in UseQuery
};

/// Points to `ask_libraries` in a program that has called use_vendor_libraries, and is otherwise null. The code that
/// the hook shares with the commands reaches the libraries through this pointer.
extern VendorUsage (*ask_linked_libraries)(const UseQuery& query);

/// Finds the compute and graphics use of the wanted GPUs. The processes may have ended since they were seen.
/// `usage` receives all that the libraries said.
std::vector<GpuUse> find_use(const Inventory& inventory, const Selection& wanted, const UseSearch& search,
                             VendorUsage& usage);

/// Returns whether a process that a driver lists has ended or is ending. Drivers clear their lists only some time
/// later.
bool has_finished(pid_t pid);

/// Returns whether a pid names the same process for the caller as for the drivers, which depends on the pid namespace.
bool shares_pids_with_drivers();

/// Returns the memory that a card has in use with no work on it, for a vendor whose driver tells that without a
/// library.
std::uint64_t idle_memory_of(const Inventory& inventory, const Gpu& gpu);

/// Stores the memory that each idle card has in use, for `setup`.
void note_idle_memory(const Inventory& inventory);

/// Stores the graphics use of every user and the use that the libraries report, for `check`. Other programs read the
/// stored use, since only root can see every user's graphics use, and a hook asks no library.
void publish_use(const Inventory& inventory, const VendorUsage& usage);

}  // namespace gpuslot
