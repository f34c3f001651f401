#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace gpuslot::cli {

int log(const LogFilter& filter, bool json) {
  std::string text;
  for (const Event& event : find_events(filter)) {
    text += json ? dump_json(event_json(event)) : printable(event_text(event)) + "\n";
  }
  print(text);
  return 0;
}

}  // namespace gpuslot::cli
