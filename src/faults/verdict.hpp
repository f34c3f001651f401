// Whether a holder's cards work, and the evidence.
#pragma once

#include "client/connection.hpp"
#include "leases/foreign_process.hpp"

namespace gpuslot {

struct Verdict {
  Strings faults;              ///< empty if the cards work
  Strings messages;            ///< the kernel's messages about the cards during the lease
  Strings notes;               ///< what else there is to say, such as why no probe ran
  std::vector<pid_t> working;  ///< the holder's processes that have the GPU open, and so have kept it from being probed
  ForeignProcesses trespassers;  ///< all the trespassers that were seen during the lease

  [[nodiscard]] bool is_faulty() const { return !faults.empty(); }
  /// Returns whether a failure of the holder counts as the host's fault.
  [[nodiscard]] bool blames_host() const { return is_faulty() || !trespassers.empty(); }
  /// Returns the lines that tell the job of its trespassers.
  [[nodiscard]] Strings trespass_lines() const;
  /// Returns all the lines that the job is told, with the faults and trespassers first.
  [[nodiscard]] Strings lines() const;
};

/// Returns the verdict as the service sends it, with its texts made safe to print.
std::string verdict_text(const Verdict& verdict);
Verdict parse_verdict(std::string_view text);

/// Has the service examine the GPUs of a lease, without ending the lease. The service takes faulty cards out of
/// service, and logs their faults.
Verdict ask_for_verdict(Connection& service, const Inventory& inventory, const Lease& lease, bool is_before,
                        bool failed);

}  // namespace gpuslot
