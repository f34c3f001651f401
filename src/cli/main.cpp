// Declares every command and option.
#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "cli/gpu_options.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"
#include "cli/syntax.hpp"
#include "cli/table.hpp"
#include "jobs/commands.hpp"
#include "leases/log.hpp"
#include "leases/report.hpp"
#include "observe/readings.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"
#include "verify/inspect.hpp"

namespace gpuslot::cli {
namespace {

/// The values of the one subcommand that is given.
struct Arguments {
  JobOptions gpu;
  GpuOptions asked;
  LogFilter filter;
  Strings words;
  std::string slot;
  std::string file;
  std::string format;
  std::string reason;
  std::string user;
  std::string by = "user";
  bool check = false;
  OptionValues options;
  pid_t pid = 0;
  std::optional<int> exit_code;
  bool json = false;
  bool watch = false;
  bool detach = false;
  CancelChoice cancel;
  JobFilter jobs;
  request::Change change;
  Strings after;
};

/// Each as --NAME or --NAME=VALUE, however it was typed.
Strings given_options(const CLI::App& command) {
  Strings words;
  for (const CLI::Option* option : command.get_options()) {
    for (const auto& value : option->results()) {
      const std::string name = "--" + option->get_lnames().at(0);
      if (option->get_expected_min() == 0) {
        if (option->as<bool>()) words.push_back(name);
      } else if (!value.empty()) {
        words.push_back(fmt::format("{}={}", name, value));
      }
    }
  }
  return words;
}

Syntax syntax_of(const CLI::App& app, const std::string& path) {
  Syntax syntax{app.get_name(), path, app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    OptionSyntax& described = syntax.options.emplace_back();
    for (const auto& name : option->get_lnames()) described.names.push_back("--" + name);
    for (const auto& name : option->get_snames()) described.names.push_back("-" + name);
    described.takes_value = option->get_expected_min() > 0;
    const Strings parts = split(option->get_type_name(), '{');  // "TEXT:{json,yaml}"
    if (parts.size() == 2) described.choices = split(parts[1].substr(0, parts[1].find('}')), ',');
  }
  for (const CLI::App* below : app.get_subcommands({}))
    syntax.commands.push_back(syntax_of(*below, path + " " + below->get_name()));
  return syntax;
}

class CommandLine {
 public:
  /// `run` starts with every job, so it is spared the time that setting up the other commands takes.
  explicit CommandLine(bool is_run) {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "gpuslot " GPUSLOT_VERSION);
    app_.add_flag_callback("--help-all", [] { throw CLI::CallForAllHelp(); });
    add_run_command();
    if (!is_run) {
      add_host_commands();
      add_job_commands();
      add_record_commands();
      add_health_commands();
      add_report_commands();
      add_scheduler_commands();
    }
    syntax_ = syntax_of(app_, app_.get_name());
  }

  int run(int argc, char** argv) {
    if (argc < 2) {
      print(first_screen());
      return static_cast<int>(Exit::usage);
    }
    if (std::string_view(argv[1]) == inspect_command) return inspect({argv + 2, argv + argc});
    if (std::string_view(argv[1]) == "complete") {
      print(join(completions(syntax_, {argv + 2, argv + argc}), "\n") + "\n");
      return 0;
    }
    Invocation line = read_invocation(syntax_, {argv + 1, argv + argc});
    given_.words = std::move(line.job);
    try {
      app_.parse(static_cast<int>(line.own_words) + 1, argv);
    } catch (const CLI::CallForAllHelp&) {
      print(wrapped_help(every_command(syntax_)));
      return 0;
    } catch (const CLI::CallForHelp&) {
      help(*line.command);
      return 0;
    } catch (const CLI::Success& version) {
      return app_.exit(version);
    } catch (const CLI::ParseError& error) {
      throw Error(fmt::format("{}. See: {} --help", error.what(), line.command->path), Exit::usage);
    }
    given_.gpu.requests = requests_from(given_.asked, given_.gpu.min_vram);
    if (given_.detach) given_.gpu.as_given = given_options(*app_.get_subcommand("run"));
    return action_();
  }

 private:
  void help(const Syntax& wanted) {
    if (&wanted == &syntax_) return print(first_screen());
    CLI::App* reached = &app_;
    for (const auto& word : split(wanted.path.substr(syntax_.path.size() + 1), ' '))
      reached = reached->get_subcommand(word);
    reached->footer(reached->get_footer() + examples_of(wanted));
    print(wrapped_help(reached->get_formatter()->make_help(reached, wanted.path, CLI::AppFormatMode::Normal)));
  }

  /// If this command is given, `action` gets `values` as they are once the whole line has been read.
  template <typename Action, typename... Values>
  CLI::App* command(CLI::App& parent, const char* name, const char* help, Action action, Values&... values) {
    const std::function<int()> bound = [action, &values...] {
      if constexpr (std::is_void_v<decltype(action(values...))>) {
        action(values...);
        return 0;
      } else {
        return action(values...);
      }
    };
    return parent.add_subcommand(name, help)->callback([this, bound] { action_ = bound; });
  }

  static Duration duration_in(const char* name, const std::string& text) {
    const auto value = parse_duration(text);
    if (!value) throw CLI::ValidationError(name, quote(text) + " is not a time such as 90s or 5m, up to a year");
    if (value == Duration(0) && std::string_view(name).ends_with("-limit"))
      throw CLI::ValidationError(name, "it must be more than 0");
    return *value;
  }

  static void duration_option(CLI::App* command, const char* name, std::optional<Duration>& value, const char* help) {
    const auto read = [name, &value](const std::string& text) { value = duration_in(name, text); };
    command->add_option_function<std::string>(name, read, help)->type_name("TIME");
  }

  static CLI::Option* size_option(CLI::App* command, const char* name, std::uint64_t& value, const char* help) {
    const auto read = [name, &value](const std::string& text) {
      value = parse_size(text).value_or(0);
      // A bare "16" is far more likely to mean gigabytes than bytes.
      if (value < mebibyte) throw CLI::ValidationError(name, quote(text) + " is not a size such as 16G");
    };
    return command->add_option_function<std::string>(name, read, help)->type_name("SIZE");
  }

  CLI::App* with_gpu_options(CLI::App* command) {
    command
        ->add_option("--gpu", given_.asked.requests,
                     "Which: a slot, address, UUID, pool, vendor or architecture; any by default; repeats")
        ->type_name("REQUEST")
        ->delimiter(',')
        ->allow_extra_args(false);
    const auto read_count = [this](const std::string& text) { given_.asked.count = text; };
    command->add_option_function<std::string>("--gpus", read_count, "How many; with --gpu POOL, from that pool")
        ->type_name("N|all");
    size_option(command, "--min-vram", given_.gpu.min_vram, "Only GPUs with this much video memory");
    duration_option(command, "--wait", given_.gpu.wait, "Give up after this long; without it, never");
    command->add_flag("--verbose,-v", given_.gpu.verbose, "Say what the wait is for, even if not on a terminal");
    return command;
  }

  CLI::App* with_json(CLI::App* command) {
    command->add_flag("--json", given_.json, "Print JSON");
    return command;
  }

  CLI::App* with_output(CLI::App* command) {
    command->add_option("--output,-o", given_.file, "Write it to this file")->type_name("FILE");
    return command;
  }

  static void with_since(CLI::App* command, std::optional<Duration>& since) {
    const auto read = [&since](const std::string& text) {
      const auto ago = parse_duration(text);
      since = ago ? unix_time() - *ago : parse_date(text, unix_time());
      if (!since)
        throw CLI::ValidationError(
            "--since",
            quote(text) + " is not a time such as 2h, 3w or 08:00, or a date such as yesterday or 2026-01-31");
    };
    command->add_option_function<std::string>("--since", read, "Only from this long ago, or from this time or date")
        ->type_name("TIME");
  }

  void with_pid(CLI::App* command) {
    command->add_option("--pid", given_.pid, "The process that holds the lease")
        ->required()
        ->check(CLI::Range(1, std::numeric_limits<pid_t>::max()).description(""))
        ->type_name("PID");
  }

  void add_host_commands() {
    auto* set_up = command(app_, "setup", "Find the GPUs, and write all that containers need",
                           [this] { return given_.check ? check_setup(given_.file) : setup(); });
    auto* only_check = set_up->add_flag("--check", given_.check, "Only say what would change; for any user");
    set_up->add_option("--config", given_.file, "With this configuration instead")
        ->type_name("FILE")
        ->needs(only_check);
    command(app_, "help", "Describe a command", [this] {
      help(find_command(syntax_, given_.words));
    })->add_option("COMMAND", given_.words, "Such as: export ctest");
    command(app_, "service", "Hand out the GPUs, in the foreground", service);
    command(app_, "admit", "Under unleased: deny, let in excepted cgroups that are new", admit);
    with_json(command(app_, "list", "Show the slots and their GPUs", list, given_.json, given_.file))
        ->add_option("--snapshot", given_.file, "Show the host in this snapshot instead")
        ->type_name("FILE");
    auto* cdi = app_.add_subcommand("cdi", "Print or check CDI specs")->require_subcommand(1);
    auto* generate = command(*cdi, "generate", "Print this host's spec", cdi_generate, given_.file, given_.format);
    with_output(generate)
        ->add_option("--format", given_.format, "By default, as the file's name ends; else json")
        ->check(CLI::IsMember({"json", "yaml"}));
    command(*cdi, "check", "Say why an engine would not load a spec", cdi_check, given_.words)
        ->add_option("FILE", given_.words, "By default, all in /etc/cdi and /run/cdi");
  }

  /// What `run` and `acquire` have in common.
  CLI::App* with_job_options(CLI::App* command) {
    JobOptions& job = given_.gpu;
    with_gpu_options(command);
    command->add_option("--name", job.name, "Its name in status, the log and reports");
    command->add_flag("--probe", job.probe, "Probe the GPUs first, and wait for others if they fail");
    auto* alone =
        command->add_flag("--exclusive", job.exclusive, "Share the GPUs with nothing else, even inside a job");
    size_option(command, "--vram", job.vram, "Take this much memory of one GPU, and share that with other such jobs")
        ->excludes(alone);
    duration_option(command, "--time-limit", job.time_limit, "End all of the job after this long");
    duration_option(command, "--idle-limit", job.idle_limit, "End it when its GPUs have gone unused for this long");
    return command;
  }

  void add_run_command() {
    JobOptions& job = given_.gpu;
    auto* run = with_job_options(command(app_, "run", "Hold GPUs for a command and all that it starts", cli::run,
                                         given_.gpu, given_.words, given_.detach, given_.file, given_.after));
    run->footer("After the options: -- COMMAND [ARG...]\nIt exits as the command does, or with 124 at a limit.\n\n");
    auto* detach = run->add_flag("--detach,-d", given_.detach, "Join the queue, print the job's id and return");
    run->add_option("--output,-o", given_.file, "Where a detached job writes; %j is its id; gpuslot-%j.out by default")
        ->type_name("FILE")
        ->needs(detach);
    run->add_option("--after", given_.after, "Queue once this job has passed, and be cancelled if it does not; repeats")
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

  void add_job_commands() {
    JobOptions& job = given_.gpu;
    auto* hold = with_json(with_job_options(command(app_, "acquire", "Hold GPUs for a process, and print its variables",
                                                    acquire, given_.gpu, given_.pid, given_.json)));
    with_pid(hold);
    hold->add_flag("--standby", job.standby, "For a worker: swap its last GPU for one to run its next job on");
    hold->add_flag("--for-containers", job.for_containers,
                   "The process uses the GPUs only through containers or gpuslot run");
    auto* give_back = command(app_, "release", "Give back what acquire took", release, given_.pid, given_.exit_code);
    auto* judge = with_json(command(app_, "verdict", "Say whether a job's GPUs are faulty, and keep them",
                                    [this] { return verdict(given_.pid, given_.exit_code.value_or(1), given_.json); }));
    for (auto* each : {give_back, judge}) {
      with_pid(each);
      each->add_option("--exit-code", given_.exit_code, "How the work ended; after a failure the GPUs are probed")
          ->check(CLI::Range(0, 255).description(""))
          ->type_name("N");
    }
    CancelChoice& choice = given_.cancel;
    auto* end = command(app_, "cancel", "End holders, waiters or trespassers, and wait until they go", cancel, choice,
                        print_line);
    auto* targets = end->add_option("TARGET", choice.targets, "A slot, an id from status, a container or a pid");
    end->add_flag("--all", choice.all, "All of your own; for root, everyone's")->excludes(targets);
    end->add_flag("--waiting", choice.waiting, "Only those that wait");
    end->add_option("--name", choice.name, "Only those with this name");
    end->add_option("--user", choice.user, "Only this user's")->type_name("USER");
    end->add_option("--reason", choice.reason, "Told to each of them, and logged");
    auto* await = with_gpu_options(command(app_, "wait", "Block until jobs have ended, or GPUs are free and healthy",
                                           cli::wait, given_.gpu, given_.words, given_.jobs.name));
    auto* ids = await->add_option("ID", given_.words, "Jobs to wait for; it exits as the first that failed did");
    auto* name =
        await->add_option("--name", given_.jobs.name, "The same, for your latest jobs with this name")->excludes(ids);
    for (const char* other : {"--gpu", "--gpus", "--min-vram"}) {
      ids->excludes(other);
      name->excludes(other);
    }
  }

  void add_record_commands() {
    JobFilter& filter = given_.jobs;
    auto* list =
        with_json(command(app_, "jobs", "List your jobs, waiting, running and ended", jobs, filter, given_.json));
    list->add_option("ID", filter.ids, "Show all that is known of these");
    auto* again = command(app_, "retry", "Queue detached jobs again as they were, and print their new ids", retry_jobs,
                          filter, print_line);
    again->add_option("ID", filter.ids, "Jobs that have ended");
    for (auto* each : {list, again}) {
      each->add_flag("--failed", filter.failed, "Those that have failed");
      each->add_flag("--lost", filter.lost, "Those that were cut off, as by a reboot");
      each->add_option("--name", filter.name, "Only those with this name");
      with_since(each, filter.since);
    }
    list->add_option("--user", filter.user, "This user's instead, without their arguments")->type_name("USER");

    request::Change& change = given_.change;
    auto* alter = command(app_, "change", "Change a job's time limit, or its place in the queue",
                          [this] { print_line(change_job(given_.slot, given_.change)); });
    alter->add_option("ID", given_.slot, "A job or a container that waits or runs")->required();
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

  void add_health_commands() {
    auto* mark =
        command(app_, "offline", "Let a slot's jobs finish, and give it no more", offline, given_.words, given_.reason);
    mark->add_option("--reason", given_.reason, "Shown by status");
    auto* restore = command(app_, "online", "Clear a slot's offline and unhealthy marks", online, given_.words);
    for (auto* each : {mark, restore}) {
      each->add_option("SLOT", given_.words, "A slot, address or UUID, or all")->required();
    }
    auto* drain = command(app_, "drain", "Admit nobody until resume or a boot, and return when idle", drain_slots,
                          given_.words, given_.reason, given_.gpu.wait);
    drain->add_option("--reason", given_.reason, "Shown by status, and told to those who wait");
    duration_option(drain, "--wait", given_.gpu.wait, "Give up waiting after this long, and stay drained");
    for (auto* each :
         {drain, command(app_, "resume", "Undo drain; offline slots stay so", resume_slots, given_.words)}) {
      each->add_option("SLOT", given_.words, "By default, the whole host");
    }
    auto* probe = command(app_, "check", "Probe a slot, or every idle one", check_health, given_.slot, given_.gpu.wait);
    probe->add_option("SLOT", given_.slot, "A slot, address or UUID, or all");
    duration_option(probe, "--wait", given_.gpu.wait, "How long to wait for a named slot; by default, as a container");

    auto* prove = with_json(command(app_, "verify", "Prove that each idle slot works and is isolated", verify,
                                    given_.words, given_.user, given_.json));
    prove->add_option("SLOT", given_.words, "By default, every slot");
    prove->add_option("--user", given_.user, "Start the containers rootless, as this user")->type_name("USER");
  }

  void add_report_commands() {
    with_json(command(app_, "status", "Show who holds each slot and who waits", status, given_.json, given_.watch))
        ->add_flag("--watch", given_.watch, "Keep showing it as it changes");
    with_json(command(app_, "doctor", "Say what is wrong for this user, and how to fix it", doctor, given_.json));
    LogFilter& filter = given_.filter;
    auto* history = with_json(
        command(app_, "log", "Show leases, refusals and faults", log, given_.filter, given_.json, given_.watch));
    history->add_flag("--follow,-f", given_.watch, "Keep showing events as they come");
    history->add_option("--slot", filter.slot, "Only this slot or PCI address");
    history->add_option("--user", filter.user, "Only this user");
    history->add_option("--container", filter.container, "Only the container whose id starts so");
    history->add_option("--job", filter.job, "Only the holder whose id starts so, and what it started");
    history->add_option("--event", filter.events, "Only these")->delimiter(',')->check(CLI::IsMember(event_types()));
    with_since(history, filter.since);
    history->add_option("--last,-n", filter.last, "Only the last so many")
        ->check(CLI::NonNegativeNumber.description(""));
    auto* usage = with_json(command(app_, "report", "Add up jobs, GPU time, waits, failures and faults", report,
                                    given_.by, given_.filter.since, given_.json));
    usage->add_option("--by", given_.by, "One row for each")
        ->check(CLI::IsMember(Strings(report_by_names.begin(), report_by_names.end())))
        ->capture_default_str();
    with_since(usage, filter.since);
    command(app_, "metrics", "Print metrics for Prometheus", metrics);
    with_output(command(app_, "snapshot", "Capture this host's GPUs for a bug report", snapshot, given_.file));
  }

  void add_scheduler_commands() {
    with_json(command(app_, "env", "Print the nodes and variables of this job's GPUs", env, given_.json));
    auto* to = app_.add_subcommand("export", "Describe the GPUs to a scheduler")->require_subcommand(1);
    auto* with = app_.add_subcommand("sync", "Keep a scheduler off the GPUs that are not free")->require_subcommand(1);
    with_output(command(*to, "ctest", "Print CTest's resource file for this job's GPUs", export_ctest, given_.file));
    for (const SchedulerTools& each : scheduler_tools()) {
      auto* exporting = command(*to, each.name, each.export_command.help, export_to, each, given_.options, given_.file);
      with_output(with_options(exporting, each.export_command));
      if (each.sync == nullptr) continue;
      auto* syncing = command(*with, each.name, each.sync_command.help,
                              [this, sync = each.sync] { sync(given_.options, print_line, reclaim_from_leftovers); });
      with_options(syncing, each.sync_command);
    }
  }

  CLI::App* with_options(CLI::App* added, const SchedulerCommand& described) {
    for (const SchedulerOption& option : described.options) {
      const auto store = [this, key = split(option.names, ',')[0]](const std::string& value) {
        given_.options[key] = value;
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

  CLI::App app_{"", "gpuslot"};
  Syntax syntax_;
  Arguments given_;
  std::function<int()> action_;
};

}  // namespace
}  // namespace gpuslot::cli

int main(int argc, char** argv) {
  gpuslot::use_name_service();
  gpuslot::use_vendor_libraries();
  return gpuslot::cli::with_shell_failure({argv, argv + argc}, [&] {
    return gpuslot::run_main(
        [&] { return gpuslot::cli::CommandLine(argc > 1 && std::string_view(argv[1]) == "run").run(argc, argv); });
  });
}
