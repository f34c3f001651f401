#include "observe/marks.hpp"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr int marks_format = 1;
constexpr std::size_t largest_marks = 16 * mebibyte;
constexpr std::size_t reserve_size = std::size_t{128} << 10;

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

std::string reserve_path() { return fmt::format("{}.reserve", paths::marks); }

/// Overwrites the reserve's blocks, which a full disk still allows, and renames it. The file that this replaces is
/// as large, so its blocks make the next reserve.
void store(const Marks& marks) {
  std::string text = marks_text(marks);
  text.resize(std::max(text.size(), reserve_size), ' ');
  if (read_file(paths::marks, largest_marks) != text) {
    const Fd file = open_path(reserve_path(), O_WRONLY | O_CREAT, 0644);
    write_all(file.get(), text, paths::marks);
    check(ftruncate(file.get(), static_cast<off_t>(text.size())), "truncate", paths::marks);
    check(fchmod(file.get(), 0644), "chmod", paths::marks);
    check(fsync(file.get()), "sync", paths::marks);
    check(rename(reserve_path().c_str(), paths::marks), "replace", paths::marks);
    fsync(open_path(paths::state, O_RDONLY | O_DIRECTORY).get());
  }
  const Fd reserve(open(reserve_path().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  posix_fallocate(reserve.get(), 0, reserve_size);  // if it fails, the next change needs free space
}

}  // namespace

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

bool change_marks(const Inventory& inventory, const Selection& gpus, State state,
                  const std::optional<std::string>& reason) {
  Marks marks;
  Selection were_marked;
  const auto add = [&](std::size_t index, const std::string& text, Duration since) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.number) marks.push_back({*gpu.number, !gpu.id.partition, state, text, since});
  };
  for (const Mark& mark : load_marks()) {
    const Selection covered = marked_gpus(inventory, mark);
    if (mark.state != state || std::ranges::find_first_of(covered, gpus) == covered.end()) {
      marks.push_back(mark);
      continue;
    }
    for (const std::size_t gpu : covered) {
      contains(gpus, gpu) ? add_once(were_marked, gpu) : add(gpu, mark.reason, mark.since);
    }
  }
  for (const std::size_t gpu : reason ? gpus : Selection{}) add(gpu, reason.value_or(""), unix_time());
  replace_file(paths::live_marks, marks_text(marks));
  try {
    store(marks);
  } catch (const Error& error) {
    throw Error(fmt::format("the change holds now, but not after a reboot: {}. Fix that, then run: sudo gpuslot setup",
                            error.what()));
  }
  return were_marked.size() != (reason ? gpus.size() : 0);
}

void mark_unhealthy(const Inventory& inventory, const Selection& gpus, const std::string& reason) {
  report_errors([&] { return static_cast<int>(change_marks(inventory, gpus, State::unhealthy, reason)); });
}

std::optional<std::string> unhealthy_mark(const Inventory& inventory, const Selection& gpus) {
  for (const Mark& mark : load_marks()) {
    const Selection marked = marked_gpus(inventory, mark);
    if (mark.state == State::unhealthy && std::ranges::find_first_of(marked, gpus) != marked.end()) return mark.reason;
  }
  return std::nullopt;
}

void publish_marks() {
  try {
    if (read_marks(paths::live_marks)) return;
  } catch (const Error&) {
    warn(fmt::format("warning: {} is damaged; going back to {}", paths::live_marks, paths::marks));
  }
  replace_file(paths::live_marks, marks_text(read_marks(paths::marks).value_or(Marks{})));
}

void store_marks() { store(load_marks()); }

}  // namespace gpuslot
