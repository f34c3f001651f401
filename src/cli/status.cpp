#include "cli/commands.hpp"
#include "cli/shown_host.hpp"
#include "cli/table.hpp"
#include "client/connection.hpp"
#include "sys/clock.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot::cli {

void status(bool json, bool watch) {
  const bool redraw = watch && !json && isatty(STDOUT_FILENO) != 0;
  sync_with_service();
  std::optional<TableWatch> changes;
  if (watch) changes.emplace();
  Readings readings;
  std::optional<Duration> last_reading;
  for (Json shown;; changes.value().wait_until(uptime() + std::chrono::seconds(1))) {
    const ShownHost host = look_at_host();
    // A watch that does not redraw, as on a pipe, prints a new report only when something other than the ages and the
    // readings has changed.
    const Json ageless = watch && !redraw ? status_json(host, {}, Duration(0)) : Json();
    if (!shown.is_null() && ageless == shown) continue;
    // Readings are reused for a while, since each one asks a card's firmware, and the leases and the queue may change
    // many times a second.
    if (!last_reading || uptime() >= *last_reading + shortest_measure) {
      readings = take_readings(host.inventory);
      last_reading = uptime();
    }
    if (json) {
      print(dump_json(status_json(host, readings, uptime()), watch ? -1 : 2));
    } else if (redraw) {
      print("\x1b[H\x1b[2J" + status_text(host, readings, terminal_height() - 1));  // the last line is the cursor's
    } else {
      print((shown.is_null() ? "" : "\n") + status_text(host, readings));
    }
    if (!watch) return;
    shown = ageless;
  }
}

}  // namespace gpuslot::cli
