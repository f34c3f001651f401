// Slurm's name for this host, which need not be its hostname.
#pragma once

#include "schedulers/slurm/files.hpp"

namespace gpuslot::slurm {

/// Returns the node that slurmd takes itself for on this host, by the lines of slurm.conf. If no line matches, returns
/// the short hostname.
std::string node_on(const std::vector<Line>& settings, const std::string& hostname);

/// Returns $SLURMD_NODENAME if `env` sets it. Otherwise returns this host's node in the file that $SLURM_CONF names, or
/// in the usual slurm.conf.
std::string this_node(const HostFiles& host, const Variables& env);
/// Returns this host's node, going by the calling process's own environment.
std::string this_node();

}  // namespace gpuslot::slurm
