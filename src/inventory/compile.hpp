#pragma once

#include "hardware/host_files.hpp"
#include "inventory/config.hpp"

namespace gpuslot {

struct Compiled {
  Inventory inventory;
  std::vector<Gpu> remembered;  ///< the GPUs to store, and to pass to the next compile()
  Strings warnings;
};

/// What to do with an entry of the configuration that does not fit the hardware.
enum class OnMismatch { fail, skip };

/// Discovers the host's GPUs and makes slots of them. Changes nothing.
Compiled compile(const Config& config, const HostFiles& host, const std::vector<Gpu>& remembered,
                 OnMismatch on_mismatch = OnMismatch::fail);

// The steps of compile() that have files of their own.

/// Returns the GPUs that were found, with the numbers that they had before, and then the remembered GPUs that were not
/// found, marked missing. A card is known by its UUID, so that it may move on the bus, and failing that by its address.
std::vector<Gpu> recognise(std::vector<Gpu> found, const std::vector<Gpu>& remembered);

/// Splits the CPUs near each GPU among the slots there that have `cpus: local` (listed in `local`), in whole cores,
/// and takes CPUs that the host lacks out of every other slot's list.
void assign_cpus(Inventory& inventory, const std::vector<std::size_t>& local, const HostFiles& host, Strings& warnings);

/// Returns the sorted user ids that a slot's `users` stand for now. An unknown name gets a warning, and admits nobody.
std::vector<unsigned> find_uids(const Strings& users, Strings& warnings);

/// Returns warnings of what will not work as the operator may expect: GPUs that cannot be used or classified, and `env`
/// with no effect.
Strings inventory_warnings(const Inventory& inventory);

/// Names the usable GPUs that are in no slot, because of `exclude` or `slots`. A card that is left out whole is named
/// once for all its partitions.
Strings left_out_gpus(const Inventory& inventory);

/// Returns the problems of the GPUs that are in a slot, or would be if gpuslot served them.
Findings gpu_problems(const Inventory& inventory);

}  // namespace gpuslot
