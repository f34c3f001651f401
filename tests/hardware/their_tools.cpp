#include "their_tools.hpp"

#include <sys/wait.h>

#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "work.hpp"

namespace gpuslot::suite {
namespace {

/// Throws if the command fails. With `table_heading`, exit status 2 is no failure if the output has that heading.
Strings lines_of(const Strings& command, const char* table_heading = nullptr) {
  const ChildResult result =
      start(command, {{"LC_ALL", "C"}, {"PYTHONDONTWRITEBYTECODE", "1"}}).finish(step_deadline());
  const bool has_printed_its_table = table_heading != nullptr && result.status == W_EXITCODE(2, 0) &&
                                     result.output.find(table_heading) != std::string::npos;
  if (result.status != 0 && !has_printed_its_table) throw Error(describe_end(result));
  return split(result.output, '\n');
}

/// Of a text such as "41 °C". Nothing for "N/A".
std::optional<double> quantity(const std::string& text, double unit = 1) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return end == text.c_str() ? std::nullopt : std::optional(number * unit);
}

/// The lines "KEY: VALUE", in blocks that each begin at such a heading. Of two with one key, the first counts.
std::vector<Variables> blocks_of(const Strings& lines, std::string_view heading) {
  std::vector<Variables> blocks;
  for (const auto& line : lines) {
    if (line.starts_with(heading)) blocks.emplace_back();
    const std::size_t colon = line.find(':');
    if (!blocks.empty() && colon != std::string::npos)
      blocks.back().emplace(trim(line.substr(0, colon)), trim(line.substr(colon + 1)));
  }
  return blocks;
}

Strings cells_of(const std::string& line) {
  return mapped(split(line, ','), [](const std::string& cell) { return std::string(trim(cell)); });
}

// Its memory.used leaves out what the driver has reserved, but only from version 510.
std::vector<TheirGpu> ask_nvidia_smi() {
  std::vector<TheirGpu> gpus;
  for (const auto& line :
       lines_of({"nvidia-smi", "--query-gpu=pci.bus_id,uuid,memory.total,memory.free,temperature.gpu,utilization.gpu",
                 "--format=csv,noheader,nounits"})) {
    const Strings cells = cells_of(line);
    const auto address = cells.size() == 6 ? PciAddress::parse(cells[0]) : std::nullopt;
    if (!address) continue;
    const auto total = quantity(cells[2], mebibyte);
    const auto free = quantity(cells[3], mebibyte);
    gpus.push_back({*address,
                    "",
                    cells[1].starts_with("GPU-") ? cells[1] : "",
                    {quantity(cells[5], 0.01), total && free ? std::optional(*total - *free) : std::nullopt, total,
                     quantity(cells[4])}});
  }
  return gpus;
}

std::vector<TheirGpu> ask_rocminfo() {
  std::vector<TheirGpu> gpus;
  for (Variables& agent : blocks_of(lines_of({"rocminfo"}), "Agent ")) {
    const auto id = parse_number<unsigned>(agent["BDFID"]);
    if (agent["Device Type"] != "GPU" || !id) continue;
    gpus.push_back(
        {{0, *id >> 8 & 255, *id >> 3 & 31, *id & 7}, agent["Name"], agent["Uuid"] == "GPU-XX" ? "" : agent["Uuid"]});
  }
  return gpus;
}

std::vector<TheirGpu> ask_amd_smi() {
  std::vector<TheirGpu> gpus;
  Variables addresses;
  for (Variables& gpu : blocks_of(lines_of({"amd-smi", "list"}), "GPU:")) addresses[gpu["GPU"]] = gpu["BDF"];
  for (Variables& gpu : blocks_of(lines_of({"amd-smi", "metric", "--usage", "--mem-usage", "--temperature"}), "GPU:")) {
    const auto address = PciAddress::parse(addresses[gpu["GPU"]]);
    if (!address) continue;
    gpus.push_back({.address = *address,
                    .reading = {quantity(gpu["GFX_ACTIVITY"], 0.01), quantity(gpu["USED_VRAM"], mebibyte),
                                quantity(gpu["TOTAL_VRAM"], mebibyte),
                                quantity(gpu[quantity(gpu["EDGE"]) ? "EDGE" : "HOTSPOT"])}});
  }
  return gpus;
}

std::vector<TheirGpu> ask_rocm_smi() {
  std::vector<TheirGpu> gpus;
  Strings header;
  // Version 5.2 exits with 2 if a card lacks one of the sensors that it knows.
  for (const auto& line :
       lines_of({"rocm-smi", "--showbus", "--showuse", "--showtemp", "--showmeminfo", "vram", "--csv"}, "device,")) {
    const Strings cells = cells_of(line);
    if (line.starts_with("device,")) header = cells;
    Variables gpu;
    for (std::size_t cell = 0; cell < std::min(header.size(), cells.size()); ++cell) gpu[header[cell]] = cells[cell];
    const auto address = PciAddress::parse(gpu["PCI Bus"]);
    if (!address) continue;
    const auto edge = quantity(gpu["Temperature (Sensor edge) (C)"]);
    gpus.push_back({.address = *address,
                    .reading = {quantity(gpu["GPU use (%)"], 0.01), quantity(gpu["VRAM Total Used Memory (B)"]),
                                quantity(gpu["VRAM Total Memory (B)"]),
                                edge ? edge : quantity(gpu["Temperature (Sensor junction) (C)"])}});
  }
  return gpus;
}

}  // namespace

std::vector<TheirTool> their_tools() {
  return {{"nvidia-smi", "nvidia", ask_nvidia_smi, true},
          {"rocminfo", "amd", ask_rocminfo, true, false},
          {"amd-smi", "amd", ask_amd_smi},
          {"rocm-smi", "amd", ask_rocm_smi}};
}

}  // namespace gpuslot::suite
