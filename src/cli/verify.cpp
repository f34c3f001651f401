#include "verify/verify.hpp"

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

constexpr std::array<std::pair<const char*, Judgement SlotReport::*>, 4> checks{
    {{"driver", &SlotReport::driver},
     {"fence", &SlotReport::fence},
     {"variables", &SlotReport::variables},
     {"container", &SlotReport::container}}};

std::string as_json(const HostReport& report) {
  constexpr std::array results{"not_applicable", "passed", "not_checked", "failed"};
  const auto slot_json = [&](const SlotReport& slot) {
    Json json{{"name", slot.slot},
              {"gpus", split(slot.gpus, ',')},
              {"model", text_or_null(slot.model)},
              {"passed", slot.passed()}};
    for (const auto& [name, check] : checks) {
      json[name] = {{"result", results.at(static_cast<std::size_t>((slot.*check).result))},
                    {"detail", text_or_null((slot.*check).detail)}};
    }
    return json;
  };
  return dump_json({{"passed", report.passed()},
                    {"gpuslot", GPUSLOT_VERSION},
                    {"versions", report.versions},
                    {"container_user", text_or_null(report.container_user)},
                    {"slots", mapped(report.slots, slot_json)}},
                   2);
}

Cell cell_of(const Judgement& judgement) {
  if (judgement.result == Result::failed) return {"FAILED", Colour::red};
  if (judgement.result == Result::not_checked) return {"not checked", Colour::yellow};
  if (judgement.result == Result::not_applicable) return "";
  return {judgement.detail.empty() ? "ok" : "ok " + judgement.detail, Colour::green};
}

std::string as_table(const HostReport& report) {
  Strings versions{"gpuslot " GPUSLOT_VERSION};
  for (const auto& [name, version] : report.versions) versions.push_back(fmt::format("{} {}", name, version));
  std::vector<Row> rows{{"SLOT", "PCI", "MODEL", "DRIVER", "FENCE", "VARIABLES", "CONTAINER"}};
  std::string details;
  for (const SlotReport& slot : report.slots) {
    Row& row = rows.emplace_back(Row{slot.slot, slot.gpus, slot.model});
    for (const auto& [name, check] : checks) {
      const Judgement& judgement = slot.*check;
      row.push_back(cell_of(judgement));
      if (judgement.result > Result::passed && !judgement.detail.empty())
        details += printable(fmt::format("{}, {}: {}", slot.slot, name, judgement.detail)) + "\n";
    }
  }
  std::string containers;
  if (report.container_user.empty()) {
    containers = "none, as podman is not installed";
  } else if (report.container_user == "root") {
    containers = "rootful; for rootless ones, add --user USER";
  } else {
    containers = "rootless, as " + report.container_user;
  }
  return fmt::format("{}\nContainers: {}\n\n{}\n{}{} of {} slots passed.\n", printable(join(versions, ", ")),
                     printable(containers), table(rows), details,
                     std::ranges::count_if(report.slots, &SlotReport::passed), report.slots.size());
}

}  // namespace

int verify(const Strings& slots, const std::string& user, bool json) {
  const HostReport report = verify_host(slots, user);
  print(json ? as_json(report) : as_table(report));
  return report.passed() ? 0 : 1;
}

}  // namespace gpuslot::cli
