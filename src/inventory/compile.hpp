#pragma once

#include "hardware/host_files.hpp"
#include "inventory/config.hpp"

namespace gpuslot {

struct Compiled {
  Inventory inventory;
  std::vector<Gpu> remembered;  ///< to be stored for the next time
  Strings warnings;
};

/// What to do with an entry of the configuration that does not fit the hardware.
enum class OnMismatch { fail, skip };

/// Discovers the host's GPUs and makes slots of them. Changes nothing.
Compiled compile(const Config& config, const HostFiles& host, const std::vector<Gpu>& remembered,
                 OnMismatch on_mismatch = OnMismatch::fail);

// Its steps that have a file of their own.

/// Today's GPUs with the numbers that they had, then the remembered ones that were not found, marked missing.
/// A card is known by its UUID, so that it may move on the bus, and failing that by its address.
std::vector<Gpu> recognise(std::vector<Gpu> found, const std::vector<Gpu>& remembered);

/// Splits the CPUs near each GPU among the slots there that have `cpus: local` (listed in `local`), in whole cores,
/// and takes CPUs that the host lacks out of every other slot's list.
void assign_cpus(Inventory& inventory, const std::vector<std::size_t>& local, const HostFiles& host, Strings& warnings);

/// The ids that a slot's `users` stand for now, in order. A name that is unknown gets a warning, and admits nobody.
std::vector<unsigned> find_uids(const Strings& users, Strings& warnings);

/// What will not work as the operator may expect: GPUs that cannot be used or classified, and `env` with no effect.
Strings inventory_warnings(const Inventory& inventory);

/// The usable GPUs that are in no slot, because of `exclude` or `slots`. A card stands for all its partitions.
Strings left_out_gpus(const Inventory& inventory);

/// The problems of the GPUs that are in a slot, or would be if gpuslot served them.
Findings gpu_problems(const Inventory& inventory);

}  // namespace gpuslot
