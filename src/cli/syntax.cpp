#include "cli/syntax.hpp"

#include <algorithm>

#include "cli/suggestions.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

const Syntax& subcommand_of(const Syntax& parent, const std::string& word) {
  const Syntax* found = parent.command(word);
  if (found == nullptr) throw unknown_command(parent, word);
  return *found;
}

std::string before_equals(const std::string& word) { return word.substr(0, word.find('=')); }

/// Checks a word of short options, such as "-vv" or "-oFILE", and throws if an option is unknown. Returns whether the
/// next word is the last option's value.
bool read_short_options(const Syntax& command, const std::string& word) {
  // CLI11 would read "-output" as "-o utput", and `run` would then take the file for its command.
  if (!word.starts_with('-') || word.size() < 2 || is_like_long_option(command, before_equals(word)))
    throw unknown_option(command, before_equals(word));
  for (std::size_t place = 1; place < word.size(); ++place) {
    const OptionSyntax* option = command.option(std::string{'-', word[place]});
    if (option == nullptr) throw unknown_option(command, before_equals(word));
    if (option->takes_value) return place + 1 == word.size();
  }
  return false;
}

/// Checks the option at `words[place]`, and returns how many words it takes up: 2 if its value is the next word, and
/// otherwise 1.
std::size_t read_option(const Syntax& command, const Strings& words, std::size_t place) {
  const std::string& word = words[place];
  const std::string name = before_equals(word);
  const OptionSyntax* option = command.option(name);
  const bool needs_value = option == nullptr ? read_short_options(command, word) : option->takes_value;
  if (!needs_value) return 1;
  if (word.size() > name.size() + 1) return 1;
  // CLI11 takes whatever comes next for the value, even after "--name=".
  const bool has_value = word == name && place + 1 < words.size() && words[place + 1] != "--" &&
                         command.option(before_equals(words[place + 1])) == nullptr;
  if (!has_value) throw Error(fmt::format("{} needs a value. See: {} --help", name, command.path), Exit::usage);
  return 2;
}

}  // namespace

const Syntax* Syntax::command(std::string_view word) const {
  const auto found = std::ranges::find(commands, word, &Syntax::name);
  return found == commands.end() ? nullptr : &*found;
}

const OptionSyntax* Syntax::option(std::string_view word) const {
  const auto found =
      std::ranges::find_if(options, [&](const OptionSyntax& each) { return contains(each.names, word); });
  return found == options.end() ? nullptr : &*found;
}

Strings Syntax::command_names() const {
  return mapped(commands, [](const Syntax& each) { return each.name; });
}

Strings Syntax::long_options() const {
  Strings names;
  for (const OptionSyntax& each : options) names.insert(names.end(), each.names.begin(), each.names.end());
  return without(names, [](const std::string& each) { return !each.starts_with("--"); });
}

const Syntax& find_command(const Syntax& program, const Strings& words) {
  const Syntax* reached = &program;
  for (const auto& word : words) reached = &subcommand_of(*reached, word);
  return *reached;
}

Invocation read_invocation(const Syntax& program, const Strings& words) {
  const Syntax* reached = &program;
  const Syntax* run = program.command("run");
  std::size_t place = 0;
  while (place < words.size() && words[place] != "--") {
    const std::string& word = words[place];
    const bool is_option = reached == run ? without_dashes(word) != word : word.size() > 1 && word[0] == '-';
    if (is_option) {
      place += read_option(*reached, words, place);
      continue;
    }
    if (reached == run) break;
    if (!reached->commands.empty()) reached = &subcommand_of(*reached, word);
    ++place;
  }
  if (reached != run || place == words.size()) return {reached, words.size()};
  const auto job = words.begin() + static_cast<std::ptrdiff_t>(place);
  return {reached, place, {*job == "--" ? job + 1 : job, words.end()}};
}

}  // namespace gpuslot::cli
