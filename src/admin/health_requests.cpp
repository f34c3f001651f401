#include "admin/health_requests.hpp"

#include <sys/socket.h>

#include "admin/check.hpp"
#include "faults/cleaning.hpp"
#include "faults/trespass.hpp"
#include "inventory/store.hpp"
#include "leases/table.hpp"
#include "leases/trust.hpp"
#include "monitor/end.hpp"
#include "sys/command.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/local_socket.hpp"

namespace gpuslot {
namespace {

/// The answer says nothing, since the lease may be another user's.
Examined look_on_behalf(const Leases& leases, const std::string& id) {
  const auto lease = std::ranges::find(leases, id, &Lease::id);
  if (lease == leases.end()) return {};
  const Inventory inventory = load_inventory();
  const UseSearch quick{.ask_libraries = ask_linked_libraries, .depth = UseSearch::Depth::compute};
  const ForeignUse use = find_foreign_use(inventory, held_gpus(inventory, *lease), quick);
  std::ranges::for_each(trespasses_in(inventory, use), note_trespass);
  return {};
}

Examined examine_for(uid_t user, const HealthRequest& request) {
  if (request.examination == Examination::idle) return {examine_idle_slot(request.subject, user)};
  const Leases leases = live_leases();
  if (request.examination == Examination::end) return {{.busy = !end_abandoned(load_inventory(), leases)}};
  if (request.examination == Examination::trespass) return look_on_behalf(leases, request.subject);
  // Root may ask about anybody's, but a copy of an id comes after the original.
  const Leases found = without(leases, [&](const Lease& lease) {
    return lease.damaged || lease.id != request.subject || (lease.holder.uid != user && user != 0);
  });
  if (found.empty()) throw Error("you hold no such lease");
  Lease lease = std::ranges::min(found, {}, &Lease::written_ns);
  if (request.examination == Examination::busy) return {{.busy = is_held_by_leftovers(load_inventory(), lease)}};
  drop_false_claims(lease, leases, true);
  if (request.examination != Examination::clean) return examine_holder(lease, request.examination, false);
  const Inventory inventory = load_inventory();
  require_rightful(inventory, lease);
  return {{.notes = clean_gpus(inventory, lease)}};
}

}  // namespace

void answer_request(const Fd& client, uid_t user, const HealthRequest& request) {
  const Examined examined = examine_for(user, request);
  // Each has its place in the queue before the holder gets its answer, and so before its share is free.
  const auto waiters = mapped(examined.owed, [](const std::string& slot) {
    const Forked waiter = fork_child([&](const Channel& parent) {
      probe_when_idle(slot, [&] { parent.send({{"queued", true}}); });
      return 0;
    });
    std::ignore = waiter.channel.receive();
    return waiter.pid;
  });
  send_text(client, verdict_text(examined.verdict));
  shutdown(client.get(), SHUT_RDWR);
  for (const pid_t waiter : waiters) wait_for(waiter);
}

Verdict count_news(KernelLog& log) {
  if (log.read_on() == 0) return {};
  const Inventory inventory = load_inventory();
  log.count(inventory);
  return {.busy = log.forget_settled(inventory)};
}

Duration Pace::delay_for(uid_t user, const HealthRequest& request, Duration now) {
  constexpr Duration interval = std::chrono::seconds(2);
  constexpr int burst = 10;
  constexpr Duration longest_delay = std::chrono::seconds(10);
  if (user == 0 || contains(std::array{Examination::look, Examination::busy, Examination::end, Examination::news},
                            request.examination))
    return {};
  std::erase_if(paid_until_, [&](const auto& each) { return each.second <= now; });
  Duration& paid_until = paid_until_.try_emplace({user, request.subject}, now).first->second;
  const Duration delay = std::max(paid_until - (burst - 1) * interval - now, Duration(0));
  if (delay > longest_delay)
    throw Error("you have asked for too many probes of it; wait a few seconds", Exit::timed_out);
  paid_until += interval;
  return delay;
}

}  // namespace gpuslot
