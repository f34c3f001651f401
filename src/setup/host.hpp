// Today's hardware with the stored configuration and slot numbers: what `setup` would make of this host.
#pragma once

#include "cdi/spec.hpp"
#include "inventory/compile.hpp"

namespace gpuslot {

struct HostPlan {
  Compiled compiled;
  std::string config_text;   ///< the configuration that it follows
  std::string config_error;  ///< why that is not the one in /etc, if it is not
  bool usable = true;        ///< false if the configuration is broken and there has never been a good one
  bool is_stored = false;    ///< a fence hides GPUs from us, so this is only what the last `setup` found
};

/// For root: has each vendor note down what only its library can tell, for plan_host. Returns whether that is news.
bool note_vendors_facts();

/// For root: has each vendor write its own CDI spec again, if that is out of date. Returns whether one is new.
bool refresh_vendors_specs(const Inventory& inventory);

/// Changes nothing, and works for any user. `config_file` takes the place of the one in /etc.
HostPlan plan_host(const HostFiles& host, const std::string& config_file = "");

/// Counts the GPUs whose nodes are not in /dev as missing.
HostPlan with_nodes_checked(HostPlan plan);
/// Behind a fence, puts the stored inventory in the place of one that lacks the hidden GPUs.
HostPlan seen_past_fence(HostPlan plan);
/// All of those, for this host.
HostPlan plan_this_host();

/// For a scheduler's export. It may be read only once, so a broken configuration costs a warning and not the GPUs.
Inventory inventory_to_export(Strings& warnings);

/// The installed hook and profile.
SpecFiles spec_files();

std::string last_good_text(const std::string& config_text);

}  // namespace gpuslot
