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
  std::string detected_vendor;  ///< "" if its method is for no one vendor
};

GresFile read_gres(const HostFiles& host, const std::string& directory, const std::string& node);

/// The one GPU that has all of these files. Throws if there is none.
std::size_t gpu_of(const Inventory& inventory, const Gres& gres);

/// The GPUs that Slurm hands out: those of the lines that still name one, and those that it detects.
Selection managed_gpus(const Inventory& inventory, const GresFile& file);

/// The GPUs that a value of SLURM_JOB_GPUS names. Throws rather than guess.
Selection gpus_at(const Inventory& inventory, const GresFile& file, const std::string& indices);

}  // namespace gpuslot::slurm
