// `report` and `log`.
#include "leases/report.hpp"

#include <poll.h>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "client/connection.hpp"
#include "sys/directory_watch.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
GPUSLOT_JSON_FIELDS(Usage, jobs, gpu_seconds, observed_gpu_seconds, idle_gpu_seconds, wait_seconds,
                    longest_wait_seconds, failures, cancelled, refusals, faults, foreign_gpu_seconds)
}

namespace gpuslot::cli {
namespace {

Row usage_row(const std::string& key, const Usage& usage, bool with_foreign_use) {
  const auto time = [](double seconds) { return format_duration(from_seconds(std::min(seconds, 1e15))); };
  Row row{key,
          std::to_string(usage.jobs),
          time(usage.gpu_seconds),
          usage.observed_gpu_seconds > 0 ? fmt::format("{} ({:.0f}%)", time(usage.idle_gpu_seconds),
                                                       100 * usage.idle_gpu_seconds / usage.observed_gpu_seconds)
                                         : "-",
          time(usage.wait_seconds / static_cast<double>(std::max<std::size_t>(usage.jobs, 1))),
          time(usage.longest_wait_seconds),
          std::to_string(usage.failures),
          std::to_string(usage.refusals),
          std::to_string(usage.faults)};
  if (with_foreign_use) row.emplace_back(time(usage.foreign_gpu_seconds));
  return row;
}

}  // namespace

void report(const std::string& by, std::optional<Duration> since, bool json) {
  sync_with_service();
  const Report made = make_report(named(report_by_names, by, ReportBy::user), since.value_or(Duration(0)));
  auto rows = mapped(made.rows, [](const auto& row) { return &row; });
  std::ranges::stable_sort(rows, std::greater(), [](const auto* row) { return row->second.gpu_seconds; });
  if (json) {
    const auto row_json = [&](const auto* row) {
      Json object{{by, text_or_null(row->first)}};
      object.update(Json(row->second));
      return object;
    };
    print(dump_json({{"rows", mapped(rows, row_json)}, {"total", made.total}}, 2));
    return;
  }
  const char* key_heading = "NAME";
  if (by == "user") key_heading = "USER";
  if (by == "slot") key_heading = "SLOT";
  std::vector<Row> lines{
      {key_heading, "JOBS", "GPU TIME", "IDLE", "MEAN WAIT", "LONGEST WAIT", "FAILED", "REFUSED", "FAULTS"}};
  const bool has_foreign_use = made.total.foreign_gpu_seconds > 0;
  if (has_foreign_use) lines.front().emplace_back("NO LEASE");
  for (const auto* row : rows) lines.push_back(usage_row(row->first, row->second, has_foreign_use));
  lines.push_back(usage_row("(total)", made.total, has_foreign_use));
  print(table(lines));
}

void log(const LogFilter& filter, bool json, bool follows) {
  const bool is_for_a_person = isatty(STDOUT_FILENO) != 0;
  const auto show = [&](const std::vector<Event>& events) {
    std::string text;
    for (const Event& event : events)
      text += json ? dump_json(event_json(event)) : printable(event_text(event, is_for_a_person)) + "\n";
    print(text);
  };
  sync_with_service();
  std::optional<DirectoryWatch> changes;
  if (follows) changes.emplace(Strings{paths::state}, IN_MODIFY);
  LogReader reader(filter);
  show(reader.first_events());
  // As with tail(1), following ends when the reader of standard output has gone, even if nothing more is logged.
  for (pollfd output{STDOUT_FILENO, 0, 0}; changes && poll(&output, 1, 0) == 0;) {
    changes->wait_until(uptime() + std::chrono::seconds(1));
    show(reader.later_events());
  }
}

}  // namespace gpuslot::cli
