#include "cli/declarations.hpp"

#include <CLI/CLI.hpp>

#include "cli/output.hpp"
#include "leases/report.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

/// Adds a subcommand to `parent`. If the command line names that subcommand, `given.action` is set to call `action`
/// with `values`. They are held by reference, so `action` sees them as they are once the whole line has been read.
template <typename Action, typename... Values>
CLI::App* add_command(CLI::App& parent, Arguments& given, const char* name, const char* help, Action action,
                      Values&... values) {
  const std::function<int()> bound = [action, &values...] {
    if constexpr (std::is_void_v<decltype(action(values...))>) {
      action(values...);
      return 0;
    } else {
      return action(values...);
    }
  };
  return parent.add_subcommand(name, help)->callback([&given, bound] { given.action = bound; });
}

Duration duration_in(const char* name, const std::string& text) {
  const auto value = parse_duration(text);
  if (!value) throw CLI::ValidationError(name, quote(text) + " is not a time such as 90s or 5m, up to a year");
  if (value == Duration(0) && std::string_view(name).ends_with("-limit"))
    throw CLI::ValidationError(name, "it must be more than 0");
  return *value;
}

void duration_option(CLI::App* command, const char* name, std::optional<Duration>& value, const char* help) {
  const auto read = [name, &value](const std::string& text) { value = duration_in(name, text); };
  command->add_option_function<std::string>(name, read, help)->type_name("TIME");
}

CLI::Option* size_option(CLI::App* command, const char* name, std::uint64_t& value, const char* help) {
  const auto read = [name, &value](const std::string& text) {
    value = parse_size(text).value_or(0);
    // A bare "16" is far more likely to mean gigabytes than bytes.
    if (value < mebibyte) throw CLI::ValidationError(name, quote(text) + " is not a size such as 16G");
  };
  return command->add_option_function<std::string>(name, read, help)->type_name("SIZE");
}

CLI::App* with_gpu_options(Arguments& given, CLI::App* command) {
  command
      ->add_option("--gpu", given.asked.requests,
                   "Which: a slot, address, UUID, pool, vendor or architecture; any by default; repeats")
      ->type_name("REQUEST")
      ->delimiter(',')
      ->allow_extra_args(false);
  const auto read_count = [&given](const std::string& text) { given.asked.count = text; };
  command->add_option_function<std::string>("--gpus", read_count, "How many; with --gpu POOL, from that pool")
      ->type_name("N|all");
  size_option(command, "--min-vram", given.gpu.min_vram, "Only GPUs with this much video memory");
  duration_option(command, "--wait", given.gpu.wait, "Give up after this long; without it, never");
  command->add_flag("--verbose,-v", given.gpu.verbose, "Say what the wait is for, even if not on a terminal");
  return command;
}

CLI::App* with_json(Arguments& given, CLI::App* command) {
  command->add_flag("--json", given.json, "Print JSON");
  return command;
}

CLI::App* with_output(Arguments& given, CLI::App* command) {
  command->add_option("--output,-o", given.file, "Write it to this file")->type_name("FILE");
  return command;
}

void with_since(CLI::App* command, std::optional<Duration>& since) {
  const auto read = [&since](const std::string& text) {
    const auto ago = parse_duration(text);
    since = ago ? unix_time() - *ago : parse_date(text, unix_time());
    if (!since)
      throw CLI::ValidationError(
          "--since", quote(text) + " is not a time such as 2h, 3w or 08:00, or a date such as yesterday or 2026-01-31");
  };
  command->add_option_function<std::string>("--since", read, "Only from this long ago, or from this time or date")
      ->type_name("TIME");
}

void with_pid(Arguments& given, CLI::App* command) {
  command->add_option("--pid", given.pid, "The process that holds the lease")
      ->required()
      ->check(CLI::Range(1, std::numeric_limits<pid_t>::max()).description(""))
      ->type_name("PID");
}

void add_host_commands(CLI::App& app, Arguments& given, const HelpOn& help_on) {
  auto* set_up = add_command(app, given, "setup", "Find the GPUs, and write all that containers need",
                             [&given] { return given.check ? check_setup(given.file) : setup(); });
  auto* only_check = set_up->add_flag("--check", given.check, "Only say what would change; for any user");
  set_up->add_option("--config", given.file, "With this configuration instead")->type_name("FILE")->needs(only_check);
  add_command(app, given, "help", "Describe a command", help_on, given.words)
      ->add_option("COMMAND", given.words, "Such as: export ctest");
  add_command(app, given, "service", "Hand out the GPUs, in the foreground", service);
  add_command(app, given, "admit", "Under unleased: deny, let in excepted cgroups that are new", admit);
  with_json(given, add_command(app, given, "list", "Show the slots and their GPUs", list, given.json, given.file))
      ->add_option("--snapshot", given.file, "Show the host in this snapshot instead")
      ->type_name("FILE");
  auto* cdi = app.add_subcommand("cdi", "Print or check CDI specs")->require_subcommand(1);
  auto* generate =
      add_command(*cdi, given, "generate", "Print this host's spec", cdi_generate, given.file, given.format);
  with_output(given, generate)
      ->add_option("--format", given.format, "By default, as the file's name ends; else json")
      ->check(CLI::IsMember({"json", "yaml"}));
  add_command(*cdi, given, "check", "Say why an engine would not load a spec", cdi_check, given.words)
      ->add_option("FILE", given.words, "By default, all in /etc/cdi and /run/cdi");
}

/// Adds the options that `run` and `acquire` have in common.
CLI::App* with_job_options(Arguments& given, CLI::App* command) {
  JobOptions& job = given.gpu;
  with_gpu_options(given, command);
  command->add_option("--name", job.name, "Its name in status, the log and reports");
  command->add_flag("--probe", job.probe, "Probe the GPUs first, and wait for others if they fail");
  auto* alone = command->add_flag("--exclusive", job.exclusive, "Share the GPUs with nothing else, even inside a job");
  size_option(command, "--vram", job.vram, "Take this much memory of one GPU, and share that with other such jobs")
      ->excludes(alone);
  duration_option(command, "--time-limit", job.time_limit, "End all of the job after this long");
  duration_option(command, "--idle-limit", job.idle_limit, "End it when its GPUs have gone unused for this long");
  return command;
}

void add_job_commands(CLI::App& app, Arguments& given) {
  JobOptions& job = given.gpu;
  auto* hold = with_json(given, with_job_options(given, add_command(app, given, "acquire",
                                                                    "Hold GPUs for a process, and print its variables",
                                                                    acquire, given.gpu, given.pid, given.json)));
  with_pid(given, hold);
  hold->add_flag("--standby", job.standby, "For a worker: swap its last GPU for one to run its next job on");
  hold->add_flag("--for-containers", job.for_containers,
                 "The process uses the GPUs only through containers or gpuslot run");
  auto* give_back =
      add_command(app, given, "release", "Give back what acquire took", release, given.pid, given.exit_code);
  auto* judge =
      with_json(given, add_command(app, given, "verdict", "Say whether a job's GPUs are faulty, and keep them",
                                   [&given] { return verdict(given.pid, given.exit_code.value_or(1), given.json); }));
  for (auto* each : {give_back, judge}) {
    with_pid(given, each);
    each->add_option("--exit-code", given.exit_code, "How the work ended; after a failure the GPUs are probed")
        ->check(CLI::Range(0, 255).description(""))
        ->type_name("N");
  }
  CancelChoice& choice = given.cancel;
  auto* end = add_command(app, given, "cancel", "End holders, waiters or trespassers, and wait until they go", cancel,
                          choice, print_line);
  auto* targets = end->add_option("TARGET", choice.targets, "A slot, an id from status, a container or a pid");
  end->add_flag("--all", choice.all, "All of your own; for root, everyone's")->excludes(targets);
  end->add_flag("--waiting", choice.waiting, "Only those that wait");
  end->add_option("--name", choice.name, "Only those with this name");
  end->add_option("--user", choice.user, "Only this user's")->type_name("USER");
  end->add_option("--reason", choice.reason, "Told to each of them, and logged");
  auto* await = with_gpu_options(
      given, add_command(app, given, "wait", "Block until jobs have ended, or GPUs are free and healthy", cli::wait,
                         given.gpu, given.words, given.jobs.name));
  auto* ids = await->add_option("ID", given.words, "Jobs to wait for; it exits as the first that failed did");
  auto* name =
      await->add_option("--name", given.jobs.name, "The same, for your latest jobs with this name")->excludes(ids);
  for (const char* other : {"--gpu", "--gpus", "--min-vram"}) {
    ids->excludes(other);
    name->excludes(other);
  }
}

void add_record_commands(CLI::App& app, Arguments& given) {
  JobFilter& filter = given.jobs;
  auto* list = with_json(
      given, add_command(app, given, "jobs", "List your jobs, waiting, running and ended", jobs, filter, given.json));
  list->add_option("ID", filter.ids, "Show all that is known of these");
  auto* again = add_command(app, given, "retry", "Queue detached jobs again as they were, and print their new ids",
                            retry_jobs, filter, print_line);
  again->add_option("ID", filter.ids, "Jobs that have ended");
  for (auto* each : {list, again}) {
    each->add_flag("--failed", filter.failed, "Those that have failed");
    each->add_flag("--lost", filter.lost, "Those that were cut off, as by a reboot");
    each->add_option("--name", filter.name, "Only those with this name");
    with_since(each, filter.since);
  }
  list->add_option("--user", filter.user, "This user's instead, without their arguments")->type_name("USER");

  request::Change& change = given.change;
  auto* alter = add_command(app, given, "change", "Change a job's time limit, or its place in the queue",
                            [&given] { print_line(change_job(given.slot, given.change)); });
  alter->add_option("ID", given.slot, "A job or a container that waits or runs")->required();
  const auto read_limit = [&change](const std::string& text) {
    change.adds_time = text.starts_with('+');
    change.time_limit = duration_in("--time-limit", text.substr(change.adds_time ? 1 : 0));
  };
  alter
      ->add_option_function<std::string>("--time-limit", read_limit,
                                         "Its whole limit, or with + so much more; only root may pass the slot's")
      ->type_name("[+]TIME");
  alter->add_flag("--first", change.goes_first, "Go before its user's other waiters; for root, before everyone's");
}

void add_health_commands(CLI::App& app, Arguments& given) {
  auto* mark = add_command(app, given, "offline", "Let a slot's jobs finish, and give it no more", offline, given.words,
                           given.reason);
  mark->add_option("--reason", given.reason, "Shown by status");
  auto* restore = add_command(app, given, "online", "Clear a slot's offline and unhealthy marks", online, given.words);
  for (auto* each : {mark, restore}) {
    each->add_option("SLOT", given.words, "A slot, address or UUID, or all")->required();
  }
  auto* drain = add_command(app, given, "drain", "Admit nobody until resume or a boot, and return when idle",
                            drain_slots, given.words, given.reason, given.gpu.wait);
  drain->add_option("--reason", given.reason, "Shown by status, and told to those who wait");
  duration_option(drain, "--wait", given.gpu.wait, "Give up waiting after this long, and stay drained");
  for (auto* each :
       {drain, add_command(app, given, "resume", "Undo drain; offline slots stay so", resume_slots, given.words)}) {
    each->add_option("SLOT", given.words, "By default, the whole host");
  }
  auto* probe =
      add_command(app, given, "check", "Probe a slot, or every idle one", check_health, given.slot, given.gpu.wait);
  probe->add_option("SLOT", given.slot, "A slot, address or UUID, or all");
  duration_option(probe, "--wait", given.gpu.wait, "How long to wait for a named slot; by default, as a container");

  auto* prove = with_json(given, add_command(app, given, "verify", "Prove that each idle slot works and is isolated",
                                             verify, given.words, given.user, given.json));
  prove->add_option("SLOT", given.words, "By default, every slot");
  prove->add_option("--user", given.user, "Start the containers rootless, as this user")->type_name("USER");
}

void add_report_commands(CLI::App& app, Arguments& given) {
  with_json(given, add_command(app, given, "status", "Show who holds each slot and who waits", status, given.json,
                               given.watch))
      ->add_flag("--watch", given.watch, "Keep showing it as it changes");
  with_json(given, add_command(app, given, "doctor", "Say what is wrong for this user, and how to fix it", doctor,
                               given.json));
  LogFilter& filter = given.filter;
  auto* history = with_json(given, add_command(app, given, "log", "Show leases, refusals and faults", log, given.filter,
                                               given.json, given.watch));
  history->add_flag("--follow,-f", given.watch, "Keep showing events as they come");
  history->add_option("--slot", filter.slot, "Only this slot or PCI address");
  history->add_option("--user", filter.user, "Only this user");
  history->add_option("--container", filter.container, "Only the container whose id starts so");
  history->add_option("--job", filter.job, "Only the holder whose id starts so, and what it started");
  history->add_option("--event", filter.events, "Only these")
      ->delimiter(',')
      ->check(CLI::IsMember(Strings(event_names.begin(), event_names.end())));
  with_since(history, filter.since);
  history->add_option("--last,-n", filter.last, "Only the last so many")->check(CLI::NonNegativeNumber.description(""));
  auto* usage = with_json(given, add_command(app, given, "report", "Add up jobs, GPU time, waits, failures and faults",
                                             report, given.by, given.filter.since, given.json));
  usage->add_option("--by", given.by, "One row for each")
      ->check(CLI::IsMember(Strings(report_by_names.begin(), report_by_names.end())))
      ->capture_default_str();
  with_since(usage, filter.since);
  add_command(app, given, "metrics", "Print metrics for Prometheus", metrics);
  with_output(given,
              add_command(app, given, "snapshot", "Capture this host's GPUs for a bug report", snapshot, given.file));
}

CLI::App* with_options(Arguments& given, CLI::App* added, const SchedulerCommand& described) {
  for (const SchedulerOption& option : described.options) {
    const auto store = [&given, key = split(option.names, ',')[0]](const std::string& value) {
      given.options[key] = value;
    };
    if (option.value_name == nullptr) {
      added->add_flag_callback(
          option.names, [store] { store(""); }, option.help);
      continue;
    }
    auto* with_value =
        added->add_option_function<std::string>(option.names, store, option.help)->type_name(option.value_name);
    if (!option.choices.empty()) with_value->check(CLI::IsMember(option.choices));
  }
  return added;
}

void add_scheduler_commands(CLI::App& app, Arguments& given) {
  with_json(given, add_command(app, given, "env", "Print the nodes and variables of this job's GPUs", env, given.json));
  auto* to = app.add_subcommand("export", "Describe the GPUs to a scheduler")->require_subcommand(1);
  auto* with = app.add_subcommand("sync", "Keep a scheduler off the GPUs that are not free")->require_subcommand(1);
  with_output(given, add_command(*to, given, "ctest", "Print CTest's resource file for this job's GPUs", export_ctest,
                                 given.file));
  for (const SchedulerTools& each : scheduler_tools()) {
    auto* exporting =
        add_command(*to, given, each.name, each.export_command.help, export_to, each, given.options, given.file);
    with_output(given, with_options(given, exporting, each.export_command));
    if (each.sync == nullptr) continue;
    auto* syncing = add_command(*with, given, each.name, each.sync_command.help, [&given, sync = each.sync] {
      sync(given.options, print_line, reclaim_from_leftovers);
    });
    with_options(given, syncing, each.sync_command);
  }
}

}  // namespace

void declare_run(CLI::App& app, Arguments& given) {
  JobOptions& job = given.gpu;
  auto* run =
      with_job_options(given, add_command(app, given, "run", "Hold GPUs for a command and all that it starts", cli::run,
                                          given.gpu, given.words, given.detach, given.file, given.after));
  run->footer("After the options: -- COMMAND [ARG...]\nIt exits as the command does, or with 124 at a limit.\n\n");
  auto* detach = run->add_flag("--detach,-d", given.detach, "Join the queue, print the job's id and return");
  run->add_option("--output,-o", given.file, "Where a detached job writes; %j is its id; gpuslot-%j.out by default")
      ->type_name("FILE")
      ->needs(detach);
  run->add_option("--after", given.after, "Queue once this job has passed, and be cancelled if it does not; repeats")
      ->type_name("ID")
      ->delimiter(',')
      ->allow_extra_args(false);
  run->add_flag("--first", job.goes_first, "Go before your other waiters; for root, before everyone's");
  const auto read_selectors = [&job](const std::string& name) {
    job.selectors = named(selectors_names, name, Selectors::automatic);
  };
  run->add_option_function<std::string>("--selectors", read_selectors,
                                        "Which variables list its GPUs; by default, as configured")
      ->check(CLI::IsMember(Strings(selectors_names.begin(), selectors_names.end())));
  run->add_flag("--die-with-parent", job.dies_with_parent, "End the job, or its wait, when the caller ends")
      ->excludes(detach);
  auto* insist = run->add_flag("--fence", job.fence, "Refuse to start without a fence or without the slot's limits");
  run->add_flag("--no-fence", job.no_fence, "Give the job variables only; it can then open every GPU")
      ->excludes(insist);
  run->add_option("--fault-code", job.fault_code,
                  "Exit with this if the command failed and its GPU is faulty or had a trespasser")
      ->check(CLI::Range(1, 255).description(""))
      ->type_name("N");
  run->add_flag("--requeue", job.requeues, "After such a failure, run it again on another GPU; three times at most");
}

void declare_other_commands(CLI::App& app, Arguments& given, const HelpOn& help_on) {
  add_host_commands(app, given, help_on);
  add_job_commands(app, given);
  add_record_commands(app, given);
  add_health_commands(app, given);
  add_report_commands(app, given);
  add_scheduler_commands(app, given);
}

}  // namespace gpuslot::cli
