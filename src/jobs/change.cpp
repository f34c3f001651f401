#include "inventory/store.hpp"
#include "jobs/cancel_targets.hpp"
#include "jobs/commands.hpp"
#include "leases/table.hpp"
#include "sys/users.hpp"

namespace gpuslot {

std::string change_job(const std::string& target, request::Change change) {
  if (!change.goes_first && !change.time_limit) throw Error("change needs --time-limit or --first", Exit::usage);
  const Targets found = find_target(load_inventory(), target);
  if (found.leases.size() + found.waiters.size() != 1)
    throw Error(quote(target) + " names no single job or container that waits or runs. See: gpuslot status");
  const Holder& holder = found.leases.empty() ? found.waiters[0].holder : found.leases[0].holder;
  change.id = found.leases.empty() ? found.waiters[0].id : found.leases[0].id;
  if (!may_end(holder))
    throw Error(fmt::format("{} belongs to {}", holder.describe(change.id), user_name(holder.uid)), "run it with sudo");
  return std::get<reply::Done>(Connection().call(change)).text;
}

}  // namespace gpuslot
