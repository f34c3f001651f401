// Whether a holder's cards work, and the evidence.
#pragma once

#include "client/connection.hpp"
#include "leases/foreign_process.hpp"

namespace gpuslot {

struct Verdict {
  Strings faults;              ///< none if the cards work
  Strings messages;            ///< the kernel's, about those cards during the lease
  Strings notes;               ///< what else there is to say, such as why no probe ran
  std::vector<pid_t> working;  ///< the holder's processes that have the GPU open, and so have kept it from being probed
  ForeignProcesses trespassers;  ///< all that were seen during the lease

  [[nodiscard]] bool is_faulty() const { return !faults.empty(); }
  /// Whether a failure of the holder's counts as the host's.
  [[nodiscard]] bool blames_host() const { return is_faulty() || !trespassers.empty(); }
  /// What the job is told of its trespassers.
  [[nodiscard]] Strings trespass_lines() const;
  /// As the job is told, with the reason first.
  [[nodiscard]] Strings lines() const;
};

/// As the service sends it, safe to print.
std::string verdict_text(const Verdict& verdict);
Verdict parse_verdict(std::string_view text);

/// Has the service examine the GPUs of a lease, which goes on. It takes faulty cards out, and logs the fault.
Verdict ask_for_verdict(Connection& service, const Inventory& inventory, const Lease& lease, bool is_before,
                        bool failed);

}  // namespace gpuslot
