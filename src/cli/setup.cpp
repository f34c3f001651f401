// `setup`, `fence-service` and `snapshot`.
#include "setup/setup.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "setup/changes.hpp"
#include "setup/snapshot.hpp"
#include "sys/command.hpp"
#include "sys/installed.hpp"
#include "sys/users.hpp"

namespace gpuslot::cli {

int setup() {
  const SetupResult result = set_up_host();
  const std::size_t count = result.inventory.slots.size();
  print_line(count == 0 ? "No GPU to hand out; no CDI spec written."
                        : fmt::format("{} slot{} ready: podman run --device {}=any IMAGE", count, count == 1 ? "" : "s",
                                      result.inventory.settings.kind));
  return result.stored ? 0 : 1;
}

int fence_service() {
  if (is_real_root()) set_up_on_request();
  execute({installed_helper("gpuslot-fence-service")});
}

int snapshot(const std::string& output) {
  print_to(output, snapshot_text(capture(LiveFiles())));
  return 0;
}

}  // namespace gpuslot::cli
