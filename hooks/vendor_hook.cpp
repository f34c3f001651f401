#include "hooks/vendor_hook.hpp"

#include <sys/mman.h>

#include "hooks/oci.hpp"
#include "hooks/stages.hpp"
#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool is_for_one_of(const HookCall& call, const std::vector<GpuId>& gpus) {
  return std::ranges::any_of(gpus, [&](const GpuId& gpu) { return contains(call.requests, gpu.str()); });
}

/// Returns the container's lease, preferring this user's and then the newest. A createContainer hook runs in the
/// container's namespaces, where it may not be able to tell who owns a lease, or that the lease from an earlier start
/// has ended.
Lease lease_of_container(const std::string& container) {
  const Leases leases = without(live_leases(), [&](const Lease& lease) {
    return lease.holder.kind != HolderKind::container || lease.holder.container != container;
  });
  if (leases.empty()) throw Error("the container has no lease, so its vendor's hooks cannot be chosen");
  return std::ranges::max(leases, {}, [](const Lease& lease) { return std::pair(may_end(lease.holder), lease.since); });
}

}  // namespace

void run_vendor_hook(const HookCall& call) {
  const std::string input = read_hook_input();
  if (!is_for_one_of(call, lease_of_container(ContainerState::parse(input).id).held.gpus)) return;
  const Fd copy(check(memfd_create("state", MFD_CLOEXEC), "memfd_create"));
  write_all(copy.get(), input, hook_input);
  check(lseek(copy.get(), 0, SEEK_SET), "rewind", hook_input);
  check(dup2(copy.get(), STDIN_FILENO), "dup2");
  auto words = mapped(call.command, [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  const std::size_t first_argument = words.size() > 1 ? 1 : 0;
  words.push_back(nullptr);
  execv(words[0], &words[first_argument]);
  fail_errno("run", call.command[0]);
}

void choose_vendor_hooks(Json& hooks, const std::vector<GpuId>& leased) {
  for (const char* stage : hook_stages) {
    if (!member(hooks, stage).is_array()) continue;
    Json chosen = Json::array();
    for (Json& entry : hooks[stage]) {
      const HookCall call = is_our_hook(entry) ? HookCall::parse(member(entry, "args").get<Strings>()) : HookCall{};
      if (call.stage == vendor_stage) {
        if (!is_for_one_of(call, leased)) continue;
        entry["path"] = call.command[0];
        entry["args"] = Strings(call.command.begin() + 1, call.command.end());
      }
      chosen.push_back(std::move(entry));
    }
    hooks[stage] = std::move(chosen);
  }
}

}  // namespace gpuslot
