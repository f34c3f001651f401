// Reads the command line, and runs the command that it names.
#include <CLI/CLI.hpp>

#include "cli/declarations.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"
#include "cli/syntax.hpp"
#include "cli/table.hpp"
#include "observe/readings.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"
#include "verify/inspect.hpp"

namespace gpuslot::cli {
namespace {

/// Returns the options that were given to `command`, each as --NAME or --NAME=VALUE, however it was typed.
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
  /// Declares only `run` if `is_run` is set. Every job starts with `run`, so it is spared the time that declaring the
  /// other commands takes.
  explicit CommandLine(bool is_run) {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "gpuslot " GPUSLOT_VERSION);
    app_.add_flag_callback("--help-all", [] { throw CLI::CallForAllHelp(); });
    const auto help_on = [this](const Strings& words) { help(find_command(syntax_, words)); };
    declare_run(app_, given_);
    if (!is_run) declare_other_commands(app_, given_, help_on);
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
    return given_.action();
  }

 private:
  void help(const Syntax& wanted) {
    if (&wanted == &syntax_) {
      print(first_screen());
      return;
    }
    CLI::App* reached = &app_;
    for (const auto& word : split(wanted.path.substr(syntax_.path.size() + 1), ' '))
      reached = reached->get_subcommand(word);
    reached->footer(reached->get_footer() + examples_of(wanted));
    print(wrapped_help(reached->get_formatter()->make_help(reached, wanted.path, CLI::AppFormatMode::Normal)));
  }

  CLI::App app_{"", "gpuslot"};
  Syntax syntax_;
  Arguments given_;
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
