#include "jobs/advice.hpp"

#include "hardware/vendor.hpp"
#include "leases/table.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

struct TmuxCommand {
  const char* name;
  const char* alias;
  std::size_t shortest;        ///< the length of the shortest abbreviation that tmux accepts
  const char* valued_options;  ///< the letters of the options that take a value
};

/// The tmux commands that start a program.
constexpr std::array<TmuxCommand, 5> tmux_starters{{{"new-session", "new", 5, "ceFfnstxy"},
                                                    {"new-window", "neww", 5, "ceFnt"},
                                                    {"split-window", "splitw", 2, "ceFlpt"},
                                                    {"respawn-pane", "respawnp", 9, "cet"},
                                                    {"respawn-window", "respawnw", 9, "cet"}}};

/// Returns the position of the first word from `place` onwards that is neither an option nor an option's value.
std::size_t skip_options(const Strings& words, std::size_t place, const char* valued) {
  while (place < words.size() && words[place].starts_with('-')) {
    const std::string& word = words[place];
    ++place;
    if (word == "--") break;
    if (word.find_first_of(valued) == word.size() - 1) ++place;
  }
  return std::min(place, words.size());
}

std::string as_typed(const Strings& words) {
  return join(mapped(words, [](const std::string& word) { return shell_word(word); }), " ");
}

}  // namespace

// A tmux server that is running already starts the work itself, outside the job. From tmux 3.4, even a new server may
// move the work to a systemd scope.
std::string tmux_warning(const Strings& run_words, const Strings& command) {
  if (command.empty() || basename(command[0]) != "tmux") return "";
  const std::size_t verb_place = skip_options(command, 1, "cfLST");
  Strings tmux = command;
  if (verb_place == tmux.size()) tmux.emplace_back("new");
  const std::string verb = tmux[verb_place];
  const auto* const starter = std::ranges::find_if(tmux_starters, [&](const TmuxCommand& each) {
    return verb == each.alias || (verb.size() >= each.shortest && std::string_view(each.name).starts_with(verb));
  });
  const bool is_known = starter != tmux_starters.end();
  if (!is_known && !verb.starts_with("send") && !std::string_view("attach-session").starts_with(verb)) return "";
  const std::string cause = "warning: tmux may start its work outside this job, with every GPU and no lease.";
  Strings run = without(run_words, [](const std::string& word) {
    return contains(Strings{"--", "-d", "--detach"}, word);
  });
  run.emplace_back("--");
  if (!is_known) return fmt::format("{} Inside tmux, type: {} COMMAND", cause, as_typed(run));

  const auto start =
      tmux.begin() + static_cast<std::ptrdiff_t>(skip_options(tmux, verb_place + 1, starter->valued_options));
  const auto end = std::find(start, tmux.end(), ";");
  // tmux gives a command of one word to a shell, and starts one of several words itself.
  if (end - start == 1) run.insert(run.end(), {"sh", "-c"});
  if (start == end) run.emplace_back(std::getenv("SHELL") != nullptr ? std::getenv("SHELL") : "sh");
  tmux.insert(start, run.begin(), run.end());
  return fmt::format("{} Type this instead: {}", cause, as_typed(tmux));
}

void warn_of_replaced_selectors(const Job& job) {
  // Inside a scheduler's job or another job of ours, that job has set the variables, and for the right GPUs.
  if (job.held.lease.needs.allocation || std::getenv(slot_variable) != nullptr) return;
  Strings replaced;
  for (const Vendor& vendor : vendors()) {
    for (const auto& name : vendor.list_variables) {
      const char* given = std::getenv(name.c_str());
      const auto ours = job.gpus.variables.find(name);
      if (given != nullptr && ours != job.gpus.variables.end() && ours->second != given)
        add_once(replaced, fmt::format("{}={:.200}", name, given));
    }
  }
  if (replaced.empty()) return;
  warn(fmt::format("warning: {} {} replaced, as the job has {}. To choose a GPU, use --gpu", join(replaced, " and "),
                   replaced.size() == 1 ? "is" : "are", job.gpus.description));
}

void warn_of_unused_gpus(const Job& job, Duration held) {
  const Lease& lease = job.held.lease;
  warn(
      fmt::format("warning: the job held {} for {}, and no use of it was seen. {} Or it may lack the GPU's libraries, "
                  "and have run on the CPU",
                  join(lease.held.slots, ", "), format_duration(held),
                  lease.isolation == Isolation::fenced
                      ? "It may have chosen a GPU by the host's index, but in a job they count from 0."
                      : "It may have chosen another GPU itself."));
}

}  // namespace gpuslot
