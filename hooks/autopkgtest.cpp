#include "hooks/autopkgtest.hpp"

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Returns the name of the script that a command line runs, skipping a Python interpreter and its options.
std::string script_name(const Strings& words) {
  if (words.empty()) return "";
  if (!basename(words[0]).starts_with("python")) return basename(words[0]);
  const auto script =
      std::find_if(words.begin() + 1, words.end(), [](const auto& word) { return !word.starts_with('-'); });
  return script == words.end() ? "" : basename(*script);
}

/// Replaces each "@FILE" among the arguments with the lines of that file, as autopkgtest does.
Strings with_files_read(const Strings& words, pid_t pid, int depth = 0) {
  Strings all;
  for (const auto& word : words) {
    if (!word.starts_with('@') || depth > 4) {
      all.push_back(word);
      continue;
    }
    const std::string path =
        word.starts_with("@/") ? word.substr(1) : fmt::format("/proc/{}/cwd/{}", pid, word.substr(1));
    const std::string text =
        attempt("read autopkgtest's arguments", [&] { return read_file(path, mebibyte).value_or(""); }).value_or("");
    const Strings lines = mapped(split(text, '\n'), [](const std::string& line) { return std::string(trim(line)); });
    std::ranges::move(with_files_read(lines, pid, depth + 1), std::back_inserter(all));
  }
  return all;
}

}  // namespace

Variables autopkgtest_variables(const Strings& arguments) {
  Variables variables;
  for (auto word = arguments.begin(); word != arguments.end() && *word != "--" && *word != "---"; ++word) {
    const std::size_t end = word->find('=');
    const std::string option = word->substr(0, end);
    if (option != "--env" && option != "--en") continue;
    if (end == std::string::npos) {  // the value is the next argument
      ++word;
      if (word == arguments.end()) break;
    }
    const std::string entry = end == std::string::npos ? *word : word->substr(end + 1);
    if (const std::size_t equals = entry.find('='); equals != std::string::npos)
      variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return variables;
}

std::optional<Testbed> find_testbed(pid_t podman) {
  std::optional<Testbed> testbed;
  for (const pid_t pid : lineage(podman)) {
    const Strings words = command_line(pid);
    const std::string name = script_name(words);
    if (!testbed && (name.starts_with("autopkgtest-virt-podman") || name.starts_with("autopkgtest-virt-docker")))
      testbed = {{identify(pid)}};
    if (!testbed || name != "autopkgtest") continue;
    testbed->processes.push_back(identify(pid));
    testbed->variables = autopkgtest_variables(with_files_read(words, pid));
    break;
  }
  return testbed;
}

}  // namespace gpuslot
