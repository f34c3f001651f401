// Slurm's name for this host, which need not be its hostname.
#pragma once

#include "schedulers/slurm/files.hpp"

namespace gpuslot::slurm {

/// The node that slurmd takes itself for on this host, by the lines of slurm.conf; failing that, the short hostname.
std::string node_on(const std::vector<Line>& settings, const std::string& hostname);

/// $SLURMD_NODENAME; failing that, the node on this host by $SLURM_CONF or the usual slurm.conf.
std::string this_node(const HostFiles& host, const Variables& env);
/// The same by this process's own environment.
std::string this_node();

}  // namespace gpuslot::slurm
