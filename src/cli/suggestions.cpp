#include "cli/suggestions.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

/// One of gpuslot's commands or options, and the words that other tools use for it, separated by spaces.
struct Habit {
  const char* ours;
  const char* theirs;
};

constexpr std::array command_habits{
    Habit{"status", "queue ps top who squeue qstat bjobs"},
    Habit{"list", "ls info gpus devices slots sinfo"},
    Habit{"run --detach", "submit enqueue batch sbatch qsub bsub"},
    Habit{"run", "exec start launch srun salloc"},
    Habit{"cancel", "kill stop rm delete scancel qdel bkill"},
    Habit{"log", "history events sacct"},
    Habit{"report", "usage sreport"},
    Habit{"setup", "init install reload"},
    Habit{"offline", "disable cordon"},
    Habit{"online", "enable uncordon"},
    Habit{"--version", "version"},
};

constexpr std::array option_habits{
    Habit{"--gpus", "-G -g --gres --gpus-per-node --gpus-per-task --count --num-gpus"},
    Habit{"--gpu", "--device --slot --pool --partition"},
    Habit{"--name", "-J --job-name --label"},
    Habit{"--time-limit", "-t --time --timeout"},
    Habit{"--wait", "-w --timeout --immediate"},
    Habit{"--min-vram", "--vram --mem-per-gpu"},
    Habit{"--detach", "-d --background"},
    Habit{"--watch", "-f -w --follow"},
    Habit{"--last", "--tail --lines"},
    Habit{"--user", "-u"},
    Habit{"--all", "-a"},
    Habit{"--json", "--format"},
    Habit{"--version", "-v -V"},
};

Strings habitual(std::span<const Habit> habits, const std::string& word) {
  Strings found;
  for (const Habit& habit : habits) {
    if (contains(split(habit.theirs, ' '), word)) found.emplace_back(habit.ours);
  }
  return found;
}

/// Returns the edit distance between two words: how many letters are added, left out, changed, or swapped with the
/// next.
std::size_t slips_between(std::string_view one, std::string_view other) {
  std::vector slips(one.size() + 1, std::vector<std::size_t>(other.size() + 1));
  for (std::size_t row = 0; row <= one.size(); ++row) {
    for (std::size_t column = 0; column <= other.size(); ++column) {
      std::size_t& least = slips[row][column];
      least = std::max(row, column);
      if (row == 0 || column == 0) continue;
      least = std::min({slips[row - 1][column] + 1, slips[row][column - 1] + 1,
                        slips[row - 1][column - 1] + (one[row - 1] == other[column - 1] ? 0 : 1)});
      if (row > 1 && column > 1 && one[row - 1] == other[column - 2] && one[row - 2] == other[column - 1])
        least = std::min(least, slips[row - 2][column - 2] + 1);
    }
  }
  return slips.back().back();
}

/// Returns the names that are nearest to `word`, or none if no name is near. Typing only the start of a name counts as
/// one slip.
Strings nearest_names(const Strings& names, const std::string& word) {
  const std::string typed = lower(without_dashes(word));
  std::size_t fewest = std::min<std::size_t>(typed.size() / 3, 2);
  Strings found;
  for (const auto& name : names) {
    const std::string_view bare = without_dashes(name);
    const std::size_t slips = bare != typed && bare.starts_with(typed) ? 1 : slips_between(bare, typed);
    if (slips < fewest) found.clear();
    fewest = std::min(fewest, slips);
    if (slips == fewest) found.push_back(name);
  }
  return found;
}

Strings commands_meant(const Syntax& parent, const std::string& word) {
  Strings meant = parent.name == parent.path ? habitual(command_habits, lower(word)) : Strings{};
  for (const Syntax& below : parent.commands) {
    if (below.command(word) != nullptr) meant.push_back(below.name + " " + word);
  }
  return mapped(meant.empty() ? nearest_names(parent.command_names(), word) : meant,
                [&](const std::string& each) { return parent.path + " " + each; });
}

Error with_guesses(const std::string& problem, const Strings& meant, const Syntax& command) {
  if (meant.empty()) return Error(fmt::format("{}. See: {} --help", problem, command.path), Exit::usage);
  return Error(fmt::format("{}; did you mean {}?", problem, join(mapped(meant, quote), " or ")), Exit::usage);
}

}  // namespace

Error unknown_command(const Syntax& parent, const std::string& word) {
  return with_guesses(quote(word) + " is not a command", commands_meant(parent, word), parent);
}

Error unknown_option(const Syntax& command, const std::string& word) {
  Strings meant =
      without(habitual(option_habits, word), [&](const std::string& each) { return command.option(each) == nullptr; });
  if (meant.empty()) meant = nearest_names(command.long_options(), word);
  if (meant.empty()) meant = commands_meant(command, word);
  const bool is_early = std::ranges::any_of(command.commands, [&](const Syntax& below) { return below.option(word); });
  if (meant.empty() && is_early) return with_guesses(quote(word) + " goes after the name of a command", {}, command);
  return with_guesses(fmt::format("{} is not an option of {}", quote(word), command.name), meant, command);
}

bool is_like_long_option(const Syntax& command, const std::string& word) {
  return !nearest_names(command.long_options(), word).empty();
}

std::string_view without_dashes(std::string_view word) {
  for (const std::string_view dash : {"-", "\u2010", "\u2011", "\u2013", "\u2014", "\u2212"}) {
    while (word.starts_with(dash)) word.remove_prefix(dash.size());
  }
  return word;
}

}  // namespace gpuslot::cli
