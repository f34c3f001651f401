#include "leases/file_format.hpp"

#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr int lease_format = 1;

template <typename Item>
Strings texts_of(const std::vector<Item>& items) {
  return mapped(items, [](const Item& item) { return item.str(); });
}

template <typename Item>
std::vector<Item> parse_each(const Json& texts) {
  return mapped(texts.get<Strings>(), [](const std::string& text) {
    const auto item = Item::parse(text);
    if (!item) throw Error(quote(text) + " is malformed");
    return *item;
  });
}

Duration parse_milliseconds(const Json& value) {
  return Duration(std::clamp<std::int64_t>(value.get<std::int64_t>(), 0, std::int64_t{1} << 50));
}

}  // namespace

std::string lease_text(const Lease& lease) {
  Json json{{"format", lease_format},
            {"id", lease.id},
            {"kind", kind_name(lease.holder.kind)},
            {"uid", lease.holder.uid},
            {"name", lease.holder.name},
            {"container", lease.holder.container},
            {"parent", lease.parent},
            {"root", lease.root},
            {"requests", lease.needs.requests},
            {"slots", lease.slots},
            {"gpus", texts_of(lease.gpus)},
            {"nodes", texts_of(lease.nodes)},
            {"processes", texts_of(lease.holder.processes)},
            {"boot", lease.boot},
            {"since_ms", lease.since.count()},
            {"waited_ms", lease.waited.count()},
            {"isolation", lease.isolation}};
  if (!lease.passed_over.empty()) json["passed_over"] = lease.passed_over;
  if (lease.needs.allocation) {
    json["scheduler"] = lease.needs.allocation->scheduler;
    json["allocation"] = texts_of(lease.needs.allocation->gpus);
    if (!lease.needs.allocation->sharing_job.empty()) json["sharing_job"] = lease.needs.allocation->sharing_job;
  }
  for (const auto& [card, count] : lease.partitions) json["partitions"][card.str()] = count;
  if (lease.needs.min_vram != 0) json["min_vram"] = lease.needs.min_vram;
  if (!lease.needs.exclusive_in.empty()) json["exclusive_in"] = lease.needs.exclusive_in;
  if (lease.ends) json["ends_ms"] = lease.ends->count();
  if (lease.watcher) json["watcher"] = lease.watcher->str();
  if (lease.standby) json["standby"] = true;
  if (lease.counted_in != lease.root) json["counted_in"] = lease.counted_in;
  if (lease.restored) json["restored"] = true;
  if (lease.needs.even_offline) json["even_offline"] = true;
  if (lease.deadline) json["deadline_ms"] = lease.deadline->count();
  return dump_json(json);
}

Lease parse_lease(std::string_view text) {
  const Json json = parse_stored(text, "lease", lease_format);
  const auto* const kind_found = std::ranges::find(holder_kind_names, text_member(json, "kind"));
  const auto kind = static_cast<HolderKind>(kind_found - holder_kind_names.begin());
  Lease lease{.id = json.at("id"),
              .holder = {kind, json.at("uid"), json.at("name"), json.at("container"),
                         parse_each<ProcessId>(json.at("processes"))},
              .needs = {.requests = json.at("requests").get<Strings>(),
                        .for_probe = kind == HolderKind::probe,
                        .even_offline = json.contains("even_offline"),
                        .min_vram = json.value("min_vram", std::uint64_t{0}),
                        .exclusive_in = text_member(json, "exclusive_in")},
              .parent = json.at("parent"),
              .root = json.at("root"),
              .slots = json.at("slots").get<Strings>(),
              .gpus = parse_each<GpuId>(json.at("gpus")),
              .nodes = parse_each<DeviceNumber>(json.at("nodes")),
              .boot = json.at("boot"),
              .since = parse_milliseconds(json.at("since_ms")),
              .waited = parse_milliseconds(json.at("waited_ms")),
              .standby = json.contains("standby"),
              .counted_in = text_member(json, json.contains("counted_in") ? "counted_in" : "root"),
              .restored = json.contains("restored"),
              .isolation = json.at("isolation"),
              .passed_over = text_member(json, "passed_over")};
  if (json.contains("scheduler")) {
    lease.needs.allocation = {json["scheduler"], parse_each<GpuId>(json.at("allocation")),
                              text_member(json, "sharing_job")};
  }
  for (const auto& [card, count] : member(json, "partitions").items()) {
    lease.partitions[parse_each<GpuId>(Json::array({card}))[0]] = count;
  }
  lease.watcher = ProcessId::parse(text_member(json, "watcher"));
  if (json.contains("ends_ms")) lease.ends = parse_milliseconds(json["ends_ms"]);
  if (json.contains("deadline_ms")) lease.deadline = parse_milliseconds(json["deadline_ms"]);
  if (kind_found == holder_kind_names.end() || lease.holder.processes.empty() || lease.holder.processes.size() > 8) {
    throw Error("a lease's kind or processes are malformed");
  }
  return lease;
}

std::string waiter_text(const Waiter& waiter) {
  return lease_text({.id = waiter.id,
                     .holder = waiter.holder,
                     .needs = waiter.needs,
                     .boot = boot_id(),
                     .since = waiter.since,
                     .deadline = waiter.deadline});
}

std::optional<Waiter> parse_waiter(std::string_view text) {
  Lease stored = parse_lease(text);
  if (stored.boot != boot_id()) return std::nullopt;
  return Waiter{std::move(stored.id), std::move(stored.holder), std::move(stored.needs), stored.since, stored.deadline};
}

bool is_logged(const Lease& lease) {
  const HolderKind kind = lease.holder.kind;
  return !lease.damaged && (kind == HolderKind::job || kind == HolderKind::container) && lease.boot == boot_id();
}

}  // namespace gpuslot
