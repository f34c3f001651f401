// Works out what `setup` would make of this host, from its present hardware and the stored configuration and slot
// numbers.
#pragma once

#include "cdi/spec.hpp"
#include "inventory/compile.hpp"

namespace gpuslot {

struct HostPlan {
  Compiled compiled;
  std::string config_text;   ///< the configuration that the plan follows
  std::string config_error;  ///< why the configuration file could not be used; empty if it was used
  bool usable = true;        ///< false if the configuration is broken and there has never been a good one
  bool is_stored = false;    ///< a fence hides GPUs from this process, so the plan is the last `setup`'s
};

/// Has each vendor store the facts that only its library can tell, for plan_host to read. Returns whether any fact has
/// changed. Needs root.
bool note_vendors_facts();

/// Has each vendor write its own CDI spec again if the spec is out of date. Returns whether any spec is new. Needs
/// root.
bool refresh_vendors_specs(const Inventory& inventory);

/// Discovers the GPUs and applies the configuration, or the last good configuration if the present one is broken.
/// Changes nothing, and works for any user. If `config_file` is not empty, it is read instead of the file in /etc.
HostPlan plan_host(const HostFiles& host, const std::string& config_file = "");

/// Returns the plan with each GPU whose nodes are not in /dev marked as missing.
HostPlan with_nodes_checked(HostPlan plan);
/// Returns the stored inventory as the plan if this process is behind a fence, where discovery misses the hidden GPUs.
/// Otherwise returns `plan` unchanged.
HostPlan seen_past_fence(HostPlan plan);
/// Applies plan_host, with_nodes_checked and seen_past_fence to the live host.
HostPlan plan_this_host();

/// Returns the inventory for a scheduler's export. A scheduler may read the export only once, so a broken configuration
/// gives a warning and the last good one is used. Throws if there has never been a good one.
Inventory inventory_to_export(Strings& warnings);

/// Returns the paths of the installed hook and profile.
SpecFiles spec_files();

/// Returns the contents of the file that keeps `config_text` as the last good configuration.
std::string last_good_text(const std::string& config_text);

}  // namespace gpuslot
