#include "leases/claim.hpp"

#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr int claim_format = 1;
constexpr std::array kind_names{"container", "starting", "job", "probe"};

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

std::string kind_name(Kind kind) { return kind_names.at(static_cast<std::size_t>(kind)); }

std::string Claim::holder() const {
  if (damaged) return "the damaged lease " + file;
  const std::string pid = processes.empty() ? "" : " " + std::to_string(processes.front().pid);
  const std::string who = !container.empty()       ? "container " + container.substr(0, 12)
                          : kind == Kind::starting ? "a container of engine" + pid
                                                   : kind_name(kind) + pid;
  return name.empty() ? who : who + " (" + name + ")";
}

Event Claim::event(const std::string& type) const {
  return {.type = type,
          .holder = holder(),
          .user = user_name(uid),
          .container = container,
          .job = job(),
          .requests = requests,
          .slots = slots,
          .gpus = texts_of(gpus),
          .nested = !root.empty()};
}

std::string claim_text(const Claim& claim) {
  Json json{{"format", claim_format},
            {"id", claim.id},
            {"kind", kind_name(claim.kind)},
            {"uid", claim.uid},
            {"name", claim.name},
            {"container", claim.container},
            {"parent", claim.parent},
            {"root", claim.root},
            {"requests", claim.requests},
            {"slots", claim.slots},
            {"gpus", texts_of(claim.gpus)},
            {"nodes", texts_of(claim.nodes)},
            {"processes", texts_of(claim.processes)},
            {"boot", claim.boot},
            {"since_ms", claim.since.count()},
            {"waited_ms", claim.waited.count()},
            {"isolation", claim.isolation}};
  if (!claim.passed_over.empty()) json["passed_over"] = claim.passed_over;
  if (claim.allocation) {
    json["scheduler"] = claim.allocation->scheduler;
    json["allocation"] = texts_of(claim.allocation->gpus);
  }
  if (claim.deadline) json["deadline_ms"] = claim.deadline->count();
  return dump_json(json);
}

Claim parse_claim(std::string_view text) {
  const Json json = parse_stored(text, "lease", claim_format);
  const auto* const kind = std::ranges::find(kind_names, text_member(json, "kind"));
  Claim claim{.id = json.at("id"),
              .kind = static_cast<Kind>(kind - kind_names.begin()),
              .uid = json.at("uid"),
              .name = json.at("name"),
              .container = json.at("container"),
              .parent = json.at("parent"),
              .root = json.at("root"),
              .requests = json.at("requests").get<Strings>(),
              .slots = json.at("slots").get<Strings>(),
              .gpus = parse_each<GpuId>(json.at("gpus")),
              .nodes = parse_each<DeviceNumber>(json.at("nodes")),
              .processes = parse_each<ProcessId>(json.at("processes")),
              .boot = json.at("boot"),
              .since = parse_milliseconds(json.at("since_ms")),
              .waited = parse_milliseconds(json.at("waited_ms")),
              .isolation = json.at("isolation"),
              .passed_over = text_member(json, "passed_over")};
  if (json.contains("scheduler")) claim.allocation = {json["scheduler"], parse_each<GpuId>(json.at("allocation"))};
  if (json.contains("deadline_ms")) claim.deadline = parse_milliseconds(json["deadline_ms"]);
  if (kind == kind_names.end() || claim.processes.empty() || claim.processes.size() > 8) {
    throw Error("a lease's kind or processes are malformed");
  }
  return claim;
}

Selection held_gpus(const Inventory& inventory, const Claim& lease) {
  if (lease.damaged) return inventory.offered();
  Selection held = inventory.find(lease.gpus);
  for (std::size_t gpu = 0; gpu < inventory.gpus.size(); ++gpu) {
    for (const DeviceNumber& node : lease.nodes.empty() ? lease.nodes : inventory.gpus[gpu].work_nodes()) {
      if (contains(lease.nodes, node)) add_once(held, gpu);
    }
  }
  return held;
}

}  // namespace gpuslot
