#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// The ids that a slot's `users` stand for now, in order. A name that is unknown gets a warning, and admits nobody.
std::vector<unsigned> find_uids(const Strings& users, Strings& warnings);

}  // namespace gpuslot
