#include "setup/snapshot.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace gpuslot::cli {

int snapshot(const std::string& output) {
  print_to(output, snapshot_text(capture(LiveFiles())));
  return 0;
}

}  // namespace gpuslot::cli
