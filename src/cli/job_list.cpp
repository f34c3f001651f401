// `jobs`.
#include "jobs/job_list.hpp"

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "leases/endings.hpp"
#include "sys/clock.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {
namespace {

/// The table lists only as many ended jobs as a person would page through. --since and --json have no limit.
constexpr std::size_t most_ended_in_a_table = 200;

const char* name_of(JobState state) { return job_state_names.at(static_cast<std::size_t>(state)); }

std::optional<Duration> time_waited(const ListedJob& job) {
  if (job.state == JobState::lost && !job.started) return std::nullopt;
  return std::max(job.started.value_or(job.ended.value_or(unix_time())) - job.submitted, Duration(0));
}

std::optional<Duration> time_run(const ListedJob& job) {
  return job.started ? std::optional(job.ended.value_or(unix_time()) - *job.started) : std::nullopt;
}

std::string duration_text(std::optional<Duration> time) { return time ? format_duration(*time) : ""; }

std::string retried_as(const ListedJob& job) { return job.saved ? job.saved->retried_as : ""; }

Json job_json(const ListedJob& job) {
  const auto moment = [](std::optional<Duration> time) { return time ? Json(format_time(*time)) : Json(); };
  const auto seconds = [](std::optional<Duration> time) { return time ? Json(in_seconds(*time)) : Json(); };
  return {{"id", job.id.substr(0, short_id_length)},
          {"name", text_or_null(job.name)},
          {"user", job.user},
          {"state", name_of(job.state)},
          {"exit_code", job.exit_code},
          {"slots", job.slots},
          {"command", text_or_null(job.command)},
          {"directory", text_or_null(job.directory)},
          {"output", text_or_null(job.output)},
          {"submitted", moment(job.submitted)},
          {"started", moment(job.started)},
          {"ended", moment(job.ended)},
          {"waited_seconds", seconds(time_waited(job))},
          {"held_seconds", seconds(time_run(job))},
          {"retried_as", text_or_null(retried_as(job))}};
}

/// Prints {"jobs": [...]} a job at a time, since a long history as one JSON tree would take hundreds of megabytes.
void print_json(const std::vector<ListedJob>& jobs) {
  print("{\n  \"jobs\": [");
  for (const ListedJob& job : jobs) {
    std::string text = &job == &jobs.front() ? "" : ",";
    const std::string object = dump_json(job_json(job), 2);
    for (const std::string& line : split(trim(object), '\n')) text.append("\n    ").append(line);
    print(text);
  }
  print(jobs.empty() ? "]\n}\n" : "\n  ]\n}\n");
}

Row job_row(const ListedJob& job) {
  constexpr std::array colours{Colour::none, Colour::blue, Colour::green, Colour::red, Colour::yellow, Colour::red};
  const std::string submitted = format_local_time(job.submitted);
  const bool is_recent = unix_time() - job.submitted < std::chrono::hours(20);
  return {job.id.substr(0, short_id_length),
          job.name,
          {name_of(job.state), colours.at(static_cast<std::size_t>(job.state))},
          job.exit_code ? std::to_string(*job.exit_code) : "",
          {submitted.substr(0, 16), Colour::none, is_recent ? submitted.substr(11, 5) : submitted.substr(5, 5)},
          duration_text(time_waited(job)),
          duration_text(time_run(job)),
          join(job.slots, ","),
          job.command};
}

std::string job_details(const ListedJob& job, const std::optional<Ending>& ending) {
  const auto moment = [](std::optional<Duration> time) { return time ? format_local_time(*time) : ""; };
  const std::vector<std::pair<const char*, std::string>> facts{
      {"id", job.id.substr(0, short_id_length)},
      {"name", job.name},
      {"user", job.user},
      {"state", name_of(job.state)},
      {"exit code", job.exit_code ? std::to_string(*job.exit_code) : ""},
      {"end", job.has_ended() && job.state != JobState::passed && ending ? "it " + ending->how : ""},
      {"retried as", retried_as(job)},
      {"submitted", moment(job.submitted)},
      {"started", moment(job.started)},
      {"ended", moment(job.ended)},
      {"waited", duration_text(time_waited(job))},
      {"ran", duration_text(time_run(job))},
      {"slots", join(job.slots, ", ")},
      {"command", job.command},
      {"directory", job.directory},
      {"output", job.output}};
  std::string text;
  for (const auto& [label, value] : facts) {
    if (!value.empty()) text += fmt::format("{:12}{}\n", label, printable(value));
  }
  return text;
}

}  // namespace

void jobs(JobFilter filter, bool json) {
  if (!json && filter.ids.empty() && !filter.since) filter.most_ended = most_ended_in_a_table;
  const JobList list = list_jobs(filter);
  if (json) {
    print_json(list.jobs);
    return;
  }
  if (!filter.ids.empty()) {
    const auto endings = find_endings(mapped(list.jobs, std::mem_fn(&ListedJob::id)));
    for (std::size_t index = 0; index < list.jobs.size(); ++index)
      print((index == 0 ? "" : "\n") + job_details(list.jobs[index], endings[index]));
    return;
  }
  if (list.has_earlier)
    warn(fmt::format("only the last {} that have ended are listed; for more, give --since", most_ended_in_a_table));
  std::vector<Row> rows{{"ID", "NAME", "STATE", "EXIT", "SUBMITTED", "WAITED", "RAN", "SLOTS", "COMMAND"}};
  for (const ListedJob& job : list.jobs) rows.push_back(job_row(job));
  print(table(rows, {{"NAME", "SLOTS", "COMMAND"}, {"WAITED", "NAME"}}));
}

}  // namespace gpuslot::cli
