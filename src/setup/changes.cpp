// Detects the changes to a host that send no event, so that `setup` can run again without the operator.

#include "hardware/driver_files.hpp"
#include "hardware/vfio.hpp"
#include "inventory/compile.hpp"
#include "inventory/store.hpp"
#include "observe/card.hpp"
#include "observe/observe.hpp"
#include "setup/host.hpp"
#include "setup/setup.hpp"
#include "sys/json_fields.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Returns whether `owner`, a CDI spec or one of its devices, mounts a host file that no longer exists.
bool has_lost_a_mount(const Json& owner) {
  const Json& mounts = member(member(owner, "containerEdits"), "mounts");
  return std::ranges::any_of(mounts, [](const Json& mount) { return !exists(text_member(mount, "hostPath")); });
}

/// Returns whether the cards bound to vfio-pci differ from the inventory's. An IOMMU group can become usable when one
/// of its devices is unbound from the host's driver, and gpuslot's udev rules do not see that change.
bool has_other_vfio_cards(const Inventory& inventory) {
  Discovered found;
  discover_vfio(LiveFiles(), found);
  return std::ranges::any_of(found.gpus, [&](const Gpu& now) {
    const auto before = std::ranges::find(inventory.gpus, now.id, &Gpu::id);
    if (before == inventory.gpus.end()) return true;
    return before->vfio ? before->nodes() != now.nodes() || before->companions != now.companions : !before->problem;
  });
}

}  // namespace

bool host_has_changed() {
  if (!exists(paths::inventory)) return false;
  const bool news = note_vendors_facts();
  const Json spec = parse_json(read_file(paths::cdi_spec, 16 * mebibyte).value_or("{}"), paths::cdi_spec);
  const Inventory inventory = load_inventory();
  std::map<Strings, std::vector<unsigned>> users;
  for (const Slot& slot : inventory.slots) users[slot.users] = slot.uids;
  Strings warnings;
  const bool other_users =
      std::ranges::any_of(users, [&](const auto& each) { return find_uids(each.first, warnings) != each.second; });
  const bool other_driver = std::ranges::any_of(inventory.offered(), [&](std::size_t gpu) {
    return container_obstacle(LiveFiles(), inventory.gpus[gpu]).has_value();
  });
  return news || other_users || other_driver || has_other_vfio_cards(inventory) ||
         needs_setup(check_cards(inventory)) || has_lost_a_mount(spec) ||
         std::ranges::any_of(member(spec, "devices"), has_lost_a_mount);
}

}  // namespace gpuslot
