#include "leases/file_format.hpp"

#include "sys/json_fields.hpp"
#include "sys/process.hpp"

namespace gpuslot {

// An enum is stored as its number, so a new value goes at its end.
GPUSLOT_SPARSE_JSON(, Allocation, scheduler, gpus, sharing_job)
GPUSLOT_SPARSE_JSON(inline, Processes, main, caller, reaper, supervisor, is_anothers)
GPUSLOT_SPARSE_JSON(inline, Holder, kind, uid, name, container, processes, program, words)
GPUSLOT_SPARSE_JSON(inline, Needs, requests, allocation, for_probe, even_offline, is_owed, min_vram, every_share,
                    exclusive_in, is_requeued, vram, is_urgent)
GPUSLOT_SPARSE_JSON(inline, Nesting, parent, root, member, counted_in)
GPUSLOT_SPARSE_JSON(inline, Holding, slots, gpus, numbers, nodes, partitions)
GPUSLOT_SPARSE_JSON(inline, IdleTime, idle, observed, idle_since, is_busy)
GPUSLOT_SPARSE_JSON(, Termination, since, why, at_limit, by, spares_containers, is_with_its_job, has_signalled, is_over,
                    blames_host)
GPUSLOT_SPARSE_JSON(inline, WorkResult, kind, exit_code, message, time, is_given_back, is_lost)
GPUSLOT_SPARSE_JSON(inline, Gap, end, waiters)
GPUSLOT_SPARSE_JSON(inline, VramShare, room, used, is_unreadable, crowded_by, crowded_at)
GPUSLOT_SPARSE_JSON(, Predecessor, id, uid)
GPUSLOT_SPARSE_JSON(, Lease, id, holder, needs, nesting, held, isolation, cgroup, cgroup_id, strays, since, waited,
                    deadline, ends, idle_limit, standby, passed_over, is_testbed, has_begun, idle_time, termination,
                    result, selectors, fault_code, lingers, fault, may_requeue, requeues, is_requeued, is_replaced,
                    is_detached, place, is_limit_changed, own_end, gap, share)
GPUSLOT_SPARSE_JSON(, LeaseRequest, id, holder, needs, asker, jobs_around, arrival, ticket, deadline, has_waited,
                    time_limit, idle_limit, exclusive, standby, in_use, wants_news, paused, selectors, fault_code,
                    may_requeue, requeues, is_detached, after, first_by, place, is_limit_changed, outranks_slots)

namespace {

/// Format 1 is that of releases 0.2 to 0.4, which service/upgrade.cpp reads.
constexpr int lease_format = 2;

template <typename Entry>
std::string entry_text(const Entry& entry) {
  Json json = entry;
  json["format"] = lease_format;
  json["boot"] = boot_id();
  return dump_json(json);
}

template <typename Entry>
std::optional<Entry> parse_entry(std::string_view text, std::string_view source) {
  const Json json = parse_stored(text, source, lease_format);
  if (is_another_boot(text_member(json, "boot"))) return std::nullopt;
  Entry entry = json;
  if (json["format"] != lease_format || !is_id(entry.id) || entry.holder.kind > HolderKind::probe ||
      entry.holder.kind < HolderKind::container || !json.contains("holder") || !json.contains("needs"))
    throw Error(fmt::format("the {} is malformed", source));
  return entry;
}

}  // namespace

bool is_id(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
}

bool is_another_boot(const std::string& boot) { return !boot.empty() && !boot_id().empty() && boot != boot_id(); }

std::string lease_text(const Lease& lease) { return entry_text(lease); }

std::string waiter_text(const LeaseRequest& request) { return entry_text(request); }

std::optional<Lease> parse_lease(std::string_view text) {
  auto lease = parse_entry<Lease>(text, "lease");
  const auto is_known = [](Isolation isolation) {
    return isolation >= Isolation::fenced && isolation <= Isolation::none;
  };
  if (lease && (lease->held.gpus.empty() || !is_known(lease->isolation))) throw Error("the lease is malformed");
  return lease;
}

std::optional<LeaseRequest> parse_waiter(std::string_view text) { return parse_entry<LeaseRequest>(text, "waiter"); }

}  // namespace gpuslot
