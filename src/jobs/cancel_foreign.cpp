#include "jobs/cancel_foreign.hpp"

#include "client/connection.hpp"
#include "faults/trespass.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

std::string how_to_end(const std::string& who, bool is_ours, const std::string& target) {
  return fmt::format("To end {}: {}gpuslot cancel {}", who, is_ours ? "" : "sudo ", target);
}

}  // namespace

void require_no_foreign_use(const Inventory& inventory, const Selection& gpus, const Leases& holders,
                            const std::string& target) {
  ForeignProcesses foreign;
  if (holders.empty()) foreign = find_foreign_use(inventory, gpus, full_search()).processes;
  for (const Trespass& trespass : look_for_foreign_use(inventory, gpus))
    add_foreign_process(foreign, trespass.trespasser);
  if (foreign.empty()) return;
  if (!holders.empty()) sync_with_service(true);
  Strings sentences{fmt::format("{} has {}, so nobody was ended", quote(target),
                                holders.empty() ? "foreign use but no holder" : "a trespasser")};
  for (const ForeignProcess& each : foreign) {
    sentences.push_back(
        how_to_end(each.describe(), is_real_root() || each.uid == host_uid(), std::to_string(each.process.pid)));
  }
  for (const Lease& lease : holders) {
    sentences.push_back(how_to_end(fmt::format("the holder, {} of {}", lease.describe(), user_name(lease.holder.uid)),
                                   may_end(lease.holder), lease.short_id()));
  }
  throw Error(join(sentences, ". "), holders.empty() ? Exit::failed : Exit::usage);
}

std::optional<std::string> cancel_foreign_process(pid_t pid) {
  const Fd process = open_pidfd(pid);
  if (!process) return std::nullopt;
  const Reply reply = Connection().call(request::CancelForeign{}, process, 2 * (time_to_end + time_to_die));
  const std::string& report = std::get<reply::Done>(reply).text;
  return report.empty() ? std::nullopt : std::optional(report);
}

}  // namespace gpuslot
