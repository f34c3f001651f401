#include "observe/marks.hpp"

#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int drained_format = 1;

}  // namespace

constexpr int marks_format = 1;

std::string marks_text(const Marks& marks) {
  const auto mark_json = [](const Mark& mark) {
    return Json{{"number", mark.number},       {"whole_card", mark.whole_card},  {"state", state_name(mark.state)},
                {"reason", mark.reason},       {"since_ms", mark.since.count()}, {"by_kernel", mark.by_kernel},
                {"is_outage", mark.is_outage}, {"first_ms", mark.first.count()}};
  };
  return dump_json({{"format", marks_format}, {"marks", mapped(marks, mark_json)}}, 2);
}

std::optional<Marks> read_marks(const char* path) {
  const auto text = read_file(path, largest_marks);
  if (!text) return std::nullopt;
  try {
    return mapped(parse_stored(*text, path, marks_format).at("marks"), [](const Json& json) {
      return Mark{json.at("number"), json.at("whole_card"),
                  json.at("state") == "unhealthy" ? State::unhealthy : State::offline, json.at("reason"),
                  json.at("since_ms").get<Duration>(),
                  // Release 0.3 stored only the reason.
                  json.value("by_kernel", text_member(json, "reason").starts_with("the kernel says: ")),
                  json.value("is_outage", false), json.value("first_ms", json.at("since_ms").get<Duration>())};
    });
  } catch (const std::exception& error) {
    throw Error(fmt::format("the offline marks cannot be read: {}", error.what()),
                fmt::format("{}sudo gpuslot setup, then look at gpuslot status",
                            std::string_view(path) == paths::marks ? fmt::format("sudo rm {} && ", path) : ""));
  }
}

Selection marked_gpus(const Inventory& inventory, const Mark& mark) {
  const auto gpu = std::ranges::find(inventory.gpus, std::optional(mark.number), &Gpu::number);
  if (gpu == inventory.gpus.end()) return {};
  GpuId id = gpu->id;
  if (mark.whole_card) id.partition.reset();
  return inventory.find({id});
}

Marks load_marks() {
  auto marks = read_marks(paths::live_marks);
  if (!marks) throw Error(quote(paths::live_marks) + " is missing", "sudo gpuslot setup");
  return std::move(*marks);
}

std::optional<Mark> unhealthy_mark(const Inventory& inventory, const Selection& gpus) {
  const Marks marks = without(load_marks(), [&](const Mark& mark) {
    return mark.state != State::unhealthy || !overlap(marked_gpus(inventory, mark), gpus);
  });
  return marks.empty() ? std::nullopt : std::optional(std::ranges::max(marks, {}, &Mark::by_kernel));
}

Selection drained_gpus(const Inventory& inventory) {
  if (!exists(paths::drained)) return {};
  const auto named = load_if_stored(paths::drained, drained_format);
  const auto gpus = attempt("read which GPUs are drained", [&] { return named.at("gpus").get<std::vector<GpuId>>(); });
  // A damaged file drains every GPU, until `resume` writes the file again.
  return gpus && member(named, "all") == false ? inventory.find(*gpus) : inventory.offered();
}

std::map<std::size_t, std::string> drain_reasons(const Inventory& inventory) {
  const Selection drained = drained_gpus(inventory);
  if (drained.empty()) return {};
  const Json stored = member(load_if_stored(paths::drained, drained_format), "reasons");
  std::map<std::size_t, std::string> reasons;
  for (const std::size_t gpu : drained) reasons[gpu] = text_member(stored, inventory.gpus[gpu].id.str().c_str());
  return reasons;
}

void set_drained(const Inventory& inventory, const std::optional<Selection>& gpus, bool drained,
                 const std::string& reason) {
  const bool was_all = read_file(paths::drained, mebibyte).value_or("").find("\"all\":true") != std::string::npos;
  std::map<std::size_t, std::string> now = drain_reasons(inventory);
  if (!drained && !gpus) now.clear();
  for (const std::size_t gpu : gpus.value_or(inventory.offered())) {
    if (!drained) {
      now.erase(gpu);
    } else if (!reason.empty() || !now.contains(gpu)) {
      now[gpu] = reason;
    }
  }
  Json stored{{"format", drained_format}, {"all", drained && (!gpus || was_all)}, {"gpus", Json::array()}};
  for (const auto& [gpu, why] : now) {
    stored["gpus"].push_back(inventory.gpus[gpu].id.str());
    if (!why.empty()) stored["reasons"][inventory.gpus[gpu].id.str()] = why;
  }
  // The file is replaced and never removed, since the service watches for a replacement.
  replace_file(paths::drained, dump_json(stored));
}

}  // namespace gpuslot
