// The GPUs that will not be handed out, and the ways to a GPU that take no lease.
#include "cdi/installed.hpp"
#include "doctor/examine.hpp"
#include "inventory/compile.hpp"
#include "inventory/request.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

void examine_any(const Inventory& inventory, Findings& findings) {
  if (!contains(offered_requests(inventory), "any")) return;
  if (std::ranges::any_of(inventory.pools,
                          [](const NamedPool& pool) { return pool.name == "any" && pool.slots.empty(); })) {
    findings.push_back({"no slot fits the pool 'any'", config_fix});
    return;
  }
  const Selection gpus = resolve(inventory, {"any"}).candidates(inventory);
  Strings sorts;
  for (const std::size_t gpu : gpus)
    add_once(sorts, std::string(trim(inventory.gpus[gpu].vendor + " " + inventory.gpus[gpu].arch)));
  if (sorts.size() > 1) {
    findings.push_back(
        {fmt::format("`any` mixes GPUs of several sorts ({}), and a job that is built for one may skip its tests on "
                     "another. Ask for a vendor or an "
                     "architecture, or configure the pool 'any'",
                     join(sorts, ", ")),
         config_fix, false});
  }
  Selection passed_over = without(inventory.offered(), [&](std::size_t gpu) {
    return contains(gpus, gpu) || inventory.gpus[gpu].kind != GpuKind::integrated;
  });
  if (!passed_over.empty()) {
    findings.push_back(
        {fmt::format("`any` and the schedulers leave out the integrated {}; ask by name or for `integrated`",
                     inventory.describe(passed_over)),
         "gpuslot run --gpu integrated -- COMMAND", false});
  }
}

}  // namespace

void examine_gpus(const Inventory& inventory, Findings& findings) {
  for (Finding& problem : gpu_problems(inventory)) findings.push_back(std::move(problem));
  if (exists("/dev/dxg")) {
    findings.push_back(
        {"this is WSL, where all GPUs are behind the one node /dev/dxg and cannot be split or fenced", "gpuslot list"});
  }
  examine_any(inventory, findings);
}

void examine_bypasses(const Inventory& inventory, Findings& findings) {
  if (inventory.slots.empty()) return;
  const std::string ours = fmt::format("podman run --device {}=any IMAGE", inventory.settings.kind);
  Strings kinds;
  for (const CheckedFile& file : check_installed_specs()) {
    if (file.kind.ends_with("/gpu") && file.kind != inventory.settings.kind) add_once(kinds, file.kind);
  }
  if (!kinds.empty()) {
    findings.push_back(
        {fmt::format(
             "a container that is started with --gpus, or asks for a device of {}, takes no lease and is not fenced",
             join(kinds, " or ")),
         ours, false});
  }
  for (const char* engine : {"apptainer", "singularity"}) {
    if (!is_on_path(engine)) continue;
    findings.push_back(
        {fmt::format("{} runs no CDI hook, so by itself it takes no lease and can reach every GPU", engine),
         fmt::format("gpuslot run -- {} exec IMAGE COMMAND", engine), false});
    break;
  }
  if (!inventory.settings.jobs.fenced && inventory.slots.size() > 1) {
    findings.push_back(
        {"the configuration gives a job of `gpuslot run` variables only, so it can open every GPU unless it has "
         "--fence",
         config_fix, false});
  }
  const auto is_open_to_all = [&](std::size_t gpu) {
    struct stat status {};
    const std::vector<Node> nodes = inventory.gpus[gpu].nodes();
    return !nodes.empty() && stat(nodes[0].path.c_str(), &status) == 0 && (status.st_mode & S_IWOTH) != 0;
  };
  if (std::ranges::any_of(inventory.offered(), is_open_to_all)) {
    findings.push_back(
        {"every user can open the GPUs' nodes, or pass them to a container by hand, with no lease; such work shows as "
         "foreign use",
         "gpuslot run -- COMMAND", false});
  }
}

}  // namespace gpuslot
