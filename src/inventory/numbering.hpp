// A number, once given, stays with its card.
#pragma once

#include "hardware/gpu.hpp"

namespace gpuslot {

/// Today's GPUs with the numbers that they had, then the remembered ones that were not found, marked missing.
/// A card is known by its UUID, so that it may move on the bus, and failing that by its address.
std::vector<Gpu> recognise(std::vector<Gpu> found, const std::vector<Gpu>& remembered);

}  // namespace gpuslot
