#include "cli/help.hpp"

#include <algorithm>
#include <array>

namespace gpuslot::cli {
namespace {

constexpr std::string_view first_screen_text = R"(gpuslot gives each container and job a GPU of its own.

  podman run --device vendor.com/gpu=any IMAGE    # a container with a free GPU
  gpuslot run --gpus 2 -- make check              # a command with two
  gpuslot run --detach -- ./train.py              # queue a job, and leave

Use        run              Run a command on GPUs of its own
           status, list     Show who holds each slot and who waits, or the GPUs
           jobs, retry      List your jobs, or queue them again
           wait             Wait for jobs to end, or for a free GPU
           change, cancel   Change a job's time limit or place, or end it
           log, report      Show what has happened, or add it up
Operate    setup            Find the GPUs, and apply the configuration
           doctor           Say what is wrong, and how to fix it
           check, verify    Probe the GPUs, or prove that they are isolated
           offline, online  Take a slot out of service, or put it back
           drain, resume    Empty the host for maintenance, or open it again
           snapshot         Capture this host's GPUs for a bug report
Integrate  cdi              Print or check CDI specs
           export, sync     Describe the GPUs to a scheduler, or keep it in step
           metrics          Print metrics for Prometheus

See also: gpuslot help COMMAND, gpuslot --help-all, man gpuslot
)";

struct CommandGroup {
  const char* title;
  const char* names;
  bool is_for_people = true;
};

constexpr std::array command_groups{
    CommandGroup{"Use", "run status list jobs retry wait change cancel log report help"},
    CommandGroup{"Operate", "setup doctor check verify offline online drain resume snapshot"},
    CommandGroup{"Integrate", "cdi export sync metrics"},
    CommandGroup{"For scripts", "acquire release verdict env", false},
    CommandGroup{"Services", "service admit", false},
};

/// Each example is shown in the help of the command that it names.
constexpr std::array example_lines{
    "gpuslot run -- make check",
    "gpuslot run --gpus 2 --min-vram 16G --time-limit 2h -- ./train.py",
    "gpuslot run --gpu slot1 -- ./benchmark",
    "gpuslot run --detach --output train.log -- ./train.py",
    "gpuslot run --detach --vram 8G --after 3f2a91c0 -- ./evaluate.py",
    "gpuslot jobs --failed --since yesterday",
    "gpuslot jobs 3f2a91c0",
    "gpuslot retry --failed --name sweep",
    "gpuslot retry --lost",
    "gpuslot change 3f2a91c0 --time-limit +2h",
    "gpuslot change 7be410d2 --first",
    "gpuslot status --watch",
    "gpuslot list --json",
    "gpuslot wait 3f2a91c0 7be410d2",
    "gpuslot wait --name sweep",
    "gpuslot wait --gpus 2 --wait 10m",
    "gpuslot cancel 3f2a91c0",
    "gpuslot cancel --waiting",
    "gpuslot log --slot slot1 --since 2h",
    "gpuslot report --by slot --since 4w",
    "gpuslot help export ctest",
    "sudo gpuslot setup",
    "gpuslot setup --check --config new.yaml",
    "sudo gpuslot check slot1",
    "sudo gpuslot verify --user \"$USER\"",
    "sudo gpuslot offline slot1 --reason 'the fan rattles'",
    "sudo gpuslot online slot1",
    "sudo gpuslot drain --wait 1h && sudo reboot",
    "sudo gpuslot resume",
    "gpuslot snapshot --output host.json",
    "gpuslot cdi generate --format yaml",
    "gpuslot cdi check /run/cdi/gpuslot.json",
    "gpuslot export ctest --output gpus.json",
    "gpuslot metrics > gpuslot.prom",
    "eval \"$(gpuslot acquire --gpus 2 --pid $$)\"",
    "gpuslot release --pid $$ --exit-code $?",
    "gpuslot verdict --pid $$ --exit-code 1",
    "eval \"$(gpuslot env)\"",
    "gpuslot env --json",
    "sudo gpuslot service",
    "sudo gpuslot admit",
};

Strings examples_for(const Syntax& command) {
  Strings lines;
  for (const Syntax& below : command.commands) {
    for (const auto& line : examples_for(below)) lines.push_back(line);
  }
  if (!lines.empty()) return lines;
  for (const std::string_view line : example_lines) {
    if (line.find(command.path) != std::string_view::npos) lines.emplace_back(line);
  }
  // A command that needs no arguments is its own example. So is a scheduler's command, as this folder may not name a
  // scheduler.
  return lines.empty() ? Strings{command.path} : lines;
}

}  // namespace

std::string_view first_screen() { return first_screen_text; }

Strings commands_for_people() {
  Strings names;
  for (const CommandGroup& group : command_groups) {
    if (group.is_for_people) std::ranges::move(split(group.names, ' '), std::back_inserter(names));
  }
  return names;
}

std::string every_command(const Syntax& program) {
  std::string text = "Usage: gpuslot COMMAND [OPTION...], or gpuslot --version\n";
  for (const CommandGroup& group : command_groups) {
    text += fmt::format("\n{}\n", group.title);
    for (const auto& name : split(group.names, ' '))
      text += fmt::format("  {:16}{}\n", name, find_command(program, {name}).description);
  }
  return text + "\nExit codes: 0 done, 1 failed, 2 wrong usage, 69 can never be met, 75 timed out.\n";
}

std::string examples_of(const Syntax& command) {
  const Strings lines = examples_for(command);
  return fmt::format("{}:\n  {}", lines.size() == 1 ? "Example" : "Examples", join(lines, "\n  "));
}

}  // namespace gpuslot::cli
