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
  /// Whether root may note down the idle memory that it finds, for the next pick.
  bool may_note = false;
  Depth depth = Depth::pick;
  bool wants_memory = false;  ///< as in UseQuery
};

/// For the code that the hook shares with the commands: `ask_libraries` in a program that has called
/// use_vendor_libraries, and otherwise null.
extern VendorUsage (*ask_linked_libraries)(const UseQuery& query);

/// Compute and graphics use of the wanted GPUs, by processes that may have ended since.
/// `usage` gets all that the libraries said.
std::vector<GpuUse> find_use(const Inventory& inventory, const Selection& wanted, const UseSearch& search,
                             VendorUsage& usage);

/// Whether a process that a driver lists has ended or is ending. Drivers clear their lists only some time later.
bool has_finished(pid_t pid);

/// Whether a pid means to this process what it does to the drivers.
bool shares_pids_with_drivers();

/// What a card has in use with no work on it, for a vendor whose driver tells that with no library.
std::uint64_t idle_memory_of(const Inventory& inventory, const Gpu& gpu);

/// For `setup`: notes the memory that each idle card has in use.
void note_idle_memory(const Inventory& inventory);

/// For `check`. Only root can see the graphics use of every user, and a hook asks no library, so this notes both down.
void publish_use(const Inventory& inventory, const VendorUsage& usage);

}  // namespace gpuslot
