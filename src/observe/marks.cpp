#include "observe/marks.hpp"

#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

constexpr int marks_format = 1;

std::string marks_text(const Marks& marks) {
  const auto mark_json = [](const Mark& mark) {
    return Json{{"number", mark.number},
                {"whole_card", mark.whole_card},
                {"state", state_name(mark.state)},
                {"reason", mark.reason},
                {"since_ms", mark.since.count()}};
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
                  Duration(json.at("since_ms").get<std::int64_t>())};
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

std::optional<std::string> unhealthy_mark(const Inventory& inventory, const Selection& gpus) {
  for (const Mark& mark : load_marks()) {
    const Selection marked = marked_gpus(inventory, mark);
    if (mark.state == State::unhealthy && overlap(marked, gpus)) return mark.reason;
  }
  return std::nullopt;
}

}  // namespace gpuslot
