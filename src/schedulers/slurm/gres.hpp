// The gres.conf that is in force, which alone says what Slurm means by an index.
#pragma once

#include "inventory/inventory.hpp"
#include "schedulers/slurm/files.hpp"

namespace gpuslot::slurm {

constexpr const char* scheduler_name = "Slurm";

/// One GPU as Slurm has it.
struct Gres {
  Line line;
  Strings files;
};

struct GresFile {
  std::string path;
  std::vector<Gres> gpus;       ///< in the order of Slurm's indices
  bool detects = false;         ///< with AutoDetect, Slurm has GPUs and an order of its own
  std::string detected_vendor;  ///< the vendor whose GPUs AutoDetect finds; "" if its method names no vendor
};

GresFile read_gres(const HostFiles& host, const std::string& directory, const std::string& node);

/// Returns the one GPU that has all of the entry's files. Throws unless there is exactly one.
std::size_t gpu_of(const Inventory& inventory, const Gres& gres);

/// Returns the GPUs that Slurm hands out: those that a line of gres.conf still names, and those that Slurm detects.
Selection managed_gpus(const Inventory& inventory, const GresFile& file);

/// Returns the GPUs that a value of SLURM_JOB_GPUS names. Throws rather than guess.
Selection gpus_at(const Inventory& inventory, const GresFile& file, const std::string& indices);

}  // namespace gpuslot::slurm
