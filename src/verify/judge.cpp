#include "verify/judge.hpp"

#include <cerrno>
#include <cstring>

#include "sys/lists.hpp"

namespace gpuslot {
namespace {

std::string runtime_name(const Gpu& gpu) {
  const std::size_t vendor = vendor_order(gpu);
  return vendor < vendors().size() ? vendor_tools()[vendor].runtime_name(gpu) : "";
}

Judgement failure_of(const RuntimeView& view) {
  return {view.installed ? Result::failed : Result::not_checked, fmt::format("{}: {}", view.api, view.error)};
}

}  // namespace

void Judgement::add(const Judgement& other) {
  if (other.result > result) {
    *this = other;
  } else if (other.result == Result::passed && result == Result::passed &&
             !contains(split(detail, '+'), other.detail) && !other.detail.empty()) {
    detail += "+" + other.detail;
  }
}

Judge::Judge(const Inventory& inventory, Selection gpus) : inventory_(inventory), gpus_(std::move(gpus)) {
  for (const std::size_t gpu : gpus_) {
    for (const Node& node : inventory_.gpus[gpu].nodes()) add_once(own_nodes_, node.path);
  }
}

Strings Judge::vendor_names() const {
  Strings names;
  for (const std::size_t gpu : gpus_) {
    if (!runtime_name(inventory_.gpus[gpu]).empty()) add_once(names, inventory_.gpus[gpu].vendor);
  }
  return names;
}

Strings Judge::all_nodes() const {
  Strings paths;
  for (const Gpu& gpu : inventory_.gpus) {
    for (const Node& node : gpu.nodes()) add_once(paths, node.path);
  }
  return paths;
}

Judge::Comparison Judge::compare(const RuntimeView& view) const {
  Comparison comparison;
  std::vector<Strings> left = view.gpus;
  for (const std::size_t index : gpus_) {
    const Gpu& gpu = inventory_.gpus[index];
    if (gpu.vendor != view.vendor || runtime_name(gpu).empty()) continue;
    const auto found =
        std::ranges::find_if(left, [&](const Strings& names) { return contains(names, runtime_name(gpu)); });
    if (found == left.end()) {
      comparison.lacking.push_back(gpu.id.str());
    } else {
      left.erase(found);
    }
  }
  comparison.surplus = mapped(left, [](const Strings& names) { return names.at(0); });
  return comparison;
}

Judgement Judge::works(const Inspection& inspection) const {
  if (!inspection.error.empty()) return {Result::failed, inspection.error};
  Judgement judgement;
  for (const NodeAccess& node : inspection.nodes) {
    if (!contains(own_nodes_, node.path)) continue;
    if (node.error != 0) judgement.add({Result::failed, fmt::format("{}: {}", node.path, std::strerror(node.error))});
    if (!node.driver.empty()) judgement.add({Result::passed, "DRM"});
  }
  for (const RuntimeView& view : inspection.views) {
    const Strings lacking = compare(view).lacking;
    if (!view.error.empty()) judgement.add(failure_of(view));
    if (view.error.empty() && !lacking.empty())
      judgement.add({Result::failed, fmt::format("{} does not offer {}", view.api, join(lacking, ", "))});
    judgement.add({Result::passed, view.api});
  }
  return judgement.result == Result::not_applicable ? Judgement{Result::not_checked, "there is no driver to ask"}
                                                    : judgement;
}

Judgement Judge::is_isolated(const Inspection& inspection) const {
  if (!inspection.error.empty()) return {Result::not_checked, inspection.error};
  Judgement judgement{Result::passed};
  for (const NodeAccess& node : inspection.nodes) {
    if (contains(own_nodes_, node.path) || node.error == EPERM || node.error == ENOENT) continue;
    judgement.add({Result::failed, fmt::format("{} is another GPU's, and is not denied", node.path)});
  }
  for (const RuntimeView& view : inspection.views) {
    const Strings surplus = compare(view).surplus;
    if (!surplus.empty())
      judgement.add({Result::failed, fmt::format("{} also offers {}", view.api, join(surplus, ", "))});
  }
  return judgement;
}

Judgement Judge::selects(const Inspection& inspection) const {
  if (!inspection.error.empty()) return {Result::failed, inspection.error};
  Judgement judgement;
  for (const RuntimeView& view : inspection.views) {
    if (!view.obeys_variables) continue;
    const Comparison found = compare(view);
    if (!view.error.empty()) {
      judgement.add(failure_of(view));
    } else if (!found.lacking.empty() || !found.surplus.empty()) {
      const Strings offered = mapped(view.gpus, [](const Strings& names) { return names.at(0); });
      judgement.add(
          {Result::failed, fmt::format("{} offers {}", view.api, offered.empty() ? "no GPU" : join(offered, ", "))});
    }
    judgement.add({Result::passed, view.api});
  }
  return judgement;
}

}  // namespace gpuslot
