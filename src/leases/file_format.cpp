#include "leases/file_format.hpp"

#include <climits>
#include <span>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr int lease_format = 1;

/// It becomes part of file names, and an empty one would match every lease that names no job.
std::string parse_id(const Json& value, bool may_be_empty = false) {
  std::string id = value;
  if (!(id.size() == 32 && is_made_of(id, "")) && !(id.empty() && may_be_empty)) throw Error("an id is malformed");
  return id;
}

/// What a lease and a waiter have in common.
template <typename Entry>
Json entry_json(const Entry& entry) {
  const Holder& holder = entry.holder;
  const Needs& needs = entry.needs;
  Json json{{"format", lease_format},
            {"id", entry.id},
            {"kind", kind_name(holder.kind)},
            {"uid", holder.uid},
            {"name", holder.name},
            {"container", holder.container},
            {"requests", needs.requests},
            {"boot", boot_id()},
            {"since_ms", entry.since.count()},
            {"processes", Strings{holder.processes.main.str()}}};
  if (holder.processes.caller) json["processes"].push_back(holder.processes.caller->str());
  if (holder.processes.monitor) json["watcher"] = holder.processes.monitor->str();
  if (needs.allocation) {
    json["scheduler"] = needs.allocation->scheduler;
    json["allocation"] = needs.allocation->gpus;
    if (!needs.allocation->sharing_job.empty()) json["sharing_job"] = needs.allocation->sharing_job;
  }
  if (needs.min_vram != 0) json["min_vram"] = needs.min_vram;
  if (!needs.exclusive_in.empty()) json["exclusive_in"] = needs.exclusive_in;
  if (needs.every_share) json["every_share"] = true;
  if (!holder.program.empty()) json["program"] = holder.program;
  if (holder.words != 0) json["words"] = holder.words;
  if (needs.even_offline) json["even_offline"] = true;
  if (needs.is_owed) json["owed"] = true;
  if (entry.deadline) json["deadline_ms"] = entry.deadline->count();
  return json;
}

/// The list has the main process first and the caller last. Release 0.3 has the monitor of `run` in between.
Processes parse_processes(const Json& json) {
  const auto listed = json.at("processes").get<std::vector<ProcessId>>();
  if (listed.empty() || listed.size() > 3) throw Error("the processes are malformed");
  return {listed.front(), listed.size() == 3 ? listed[1] : ProcessId::parse(text_member(json, "watcher")),
          listed.size() > 1 ? std::optional(listed.back()) : std::nullopt};
}

template <typename Entry>
Entry parse_entry(const Json& json) {
  const HolderKind kind = named(holder_kind_names, text_member(json, "kind"), HolderKind::job);
  const std::string container = json.at("container");
  if (json.at("kind") != kind_name(kind) || !is_made_of(container, "_+-.") ||
      (kind == HolderKind::container && container.empty()))
    throw Error("the holder is malformed");
  Entry entry{.id = parse_id(json.at("id")),
              .holder = {kind, json.at("uid"), json.at("name"), container, parse_processes(json),
                         text_member(json, "program"), json.value("words", 0U)},
              .needs = {.requests = json.at("requests").get<Strings>(),
                        .for_probe = kind == HolderKind::probe,
                        .even_offline = json.contains("even_offline"),
                        .is_owed = json.contains("owed"),
                        .min_vram = json.value("min_vram", std::uint64_t{0}),
                        .every_share = json.contains("every_share"),
                        .exclusive_in = text_member(json, "exclusive_in")}};
  entry.since = json.at("since_ms").get<Duration>();
  // A sandbox can hide the boot id from the reader or the writer, and that proves nothing.
  const std::string boot = json.at("boot");
  const bool is_of_another_boot = !boot.empty() && !boot_id().empty() && boot != boot_id();
  entry.deadline = is_of_another_boot ? Duration(0) : member(json, "deadline_ms").get<std::optional<Duration>>();
  if (json.contains("scheduler")) {
    entry.needs.allocation = {json["scheduler"], json.at("allocation").get<std::vector<GpuId>>(),
                              text_member(json, "sharing_job")};
  }
  return entry;
}

}  // namespace

std::string lease_text(const Lease& lease) {
  Json json = entry_json(lease);
  const Nesting& nesting = lease.nesting;
  json["parent"] = nesting.parent;
  json["root"] = nesting.root;
  json["slots"] = lease.held.slots;
  json["gpus"] = lease.held.gpus;
  json["nodes"] = lease.held.nodes;
  json["waited_ms"] = lease.waited.count();
  json["isolation"] = isolation_name(lease.isolation);
  for (const auto& [card, count] : lease.held.partitions) json["partitions"][card.str()] = count;
  if (lease.held.shares != 1) json["shares"] = lease.held.shares;
  if (nesting.member != 0) json["member"] = nesting.member;
  if (nesting.counted_in != nesting.root) json["counted_in"] = nesting.counted_in;
  if (!lease.cgroup.empty()) json["cgroup"] = lease.cgroup;
  if (lease.ends) json["ends_ms"] = lease.ends->count();
  if (lease.idle_limit) json["idle_limit_ms"] = lease.idle_limit->count();
  if (lease.standby) json["standby"] = true;
  if (!lease.passed_over.empty()) json["passed_over"] = lease.passed_over;
  return dump_json(json);
}

Lease parse_lease(std::string_view text) {
  const Json json = parse_stored(text, "lease", lease_format);
  auto lease = parse_entry<Lease>(json);
  lease.nesting = {parse_id(json.at("parent"), true), parse_id(json.at("root"), true), json.value("member", 0U),
                   parse_id(json.value("counted_in", json.at("root")), true)};
  lease.held = {.slots = json.at("slots").get<Strings>(),
                .gpus = json.at("gpus").get<std::vector<GpuId>>(),
                .nodes = json.at("nodes").get<std::vector<DeviceNumber>>(),
                .shares = json.value("shares", 1U)};
  for (const auto& [card, count] : member(json, "partitions").items())
    lease.held.partitions[Json(card).get<GpuId>()] = count;
  lease.isolation = named(isolation_names, text_member(json, "isolation"), Isolation::none);
  lease.cgroup = text_member(json, "cgroup");
  lease.waited = json.at("waited_ms").get<Duration>();
  lease.ends = member(json, "ends_ms").get<std::optional<Duration>>();
  lease.idle_limit = member(json, "idle_limit_ms").get<std::optional<Duration>>();
  lease.standby = json.contains("standby");
  lease.passed_over = text_member(json, "passed_over");
  if (lease.nesting.parent.empty() != lease.nesting.root.empty()) throw Error("the jobs around it are malformed");
  return lease;
}

std::string waiter_text(const Waiter& waiter) { return dump_json(entry_json(waiter)); }

Waiter parse_waiter(std::string_view text) { return parse_entry<Waiter>(parse_stored(text, "waiter", lease_format)); }

std::string new_lease_name(const Lease& lease) {
  const Processes& processes = lease.holder.processes;
  const std::string name = fmt::format("lease-{}-{:.16}.{}.{}.", processes.main.pid, random_id(),
                                       processes.main.pid_namespace, processes.monitor.value_or(ProcessId{}).pid);
  std::string numbers;
  for (const unsigned number : lease.held.numbers) numbers += fmt::format("{}.", number);
  return name.size() + numbers.size() < NAME_MAX ? name + numbers : name;
}

std::optional<Lease> lease_named(const std::string& name) {
  const Strings words = split(name, '-');
  const pid_t pid = words.size() == 3 && words[0] == "lease" ? parse_number<pid_t>(words[1]).value_or(0) : 0;
  if (pid <= 0) return std::nullopt;
  Lease lease{.id = name, .holder = {.processes = {with_pid_alone(pid)}}, .file = name, .damaged = true};
  const Strings parts = split(words[2], '.');
  if (parts.size() < 3) return lease;
  const auto space = lease.holder.processes.main.pid_namespace = parse_number<std::uint64_t>(parts[1]).value_or(0);
  // As a caller, since it may be the parent of what the job has left behind.
  if (const pid_t monitor = parse_number<pid_t>(parts[2]).value_or(0); monitor > 0)
    lease.holder.processes.caller = {monitor, space};
  for (const auto& part : std::span(parts).subspan(3)) {
    if (const auto number = parse_number<unsigned>(part)) lease.held.numbers.push_back(*number);
  }
  return lease;
}

bool is_logged(const Lease& lease) {
  const HolderKind kind = lease.holder.kind;
  return !lease.damaged && (kind == HolderKind::job || kind == HolderKind::container) && !lease.deadline;
}

}  // namespace gpuslot
