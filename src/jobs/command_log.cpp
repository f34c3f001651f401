#include "jobs/command_log.hpp"

#include <climits>
#include <cstdio>

#include "jobs/own_state.hpp"
#include "sys/clock.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

GPUSLOT_SPARSE_JSON(inline, LoggedCommand, command, directory, output, time)

namespace {

/// Each line is an id and a space, and then a JSON object. The file is renamed when it is full.
constexpr const char* newer_commands = "commands";
constexpr const char* older_commands = "commands.1";
constexpr std::size_t largest_command_log = 8 * mebibyte;
constexpr std::size_t longest_logged_command = 8192;

}  // namespace

std::string working_directory() {
  std::array<char, PATH_MAX> path;
  return getcwd(path.data(), path.size()) != nullptr ? path.data() : "";
}

void log_command(const std::string& id, const Strings& words, const std::string& output) {
  attempt("note the job's command", [&] {
    LoggedCommand logged{shortened(join(mapped(words, shell_word), " "), longest_logged_command), working_directory(),
                         output, unix_time()};
    if (!output.empty() && output[0] != '/') logged.output = fmt::format("{}/{}", logged.directory, output);
    const Fd folder = open_own_state("", true);
    // Each line starts with a newline, so that a line that was cut short cannot spoil the next.
    const std::string line = fmt::format("\n{} {}", id.substr(0, recorded_id_length), trim(dump_json(logged)));
    const off_t size = lseek(append_to_own_file(folder, newer_commands, line).get(), 0, SEEK_CUR);
    // Of several processes that write at once, only the one whose line has filled the file renames it. If that process
    // fails to, any writer renames the file once it has twice the size.
    const auto is_full = [](off_t bytes) { return bytes >= static_cast<off_t>(largest_command_log); };
    if (is_full(size) && (!is_full(size - std::ssize(line)) || is_full(size / 2)))
      check(renameat(folder.get(), newer_commands, folder.get(), older_commands), "rename", newer_commands);
  });
}

std::map<std::string, LoggedCommand> logged_commands(std::set<std::string, std::less<>> ids) {
  std::map<std::string, LoggedCommand> found;
  const Fd folder = open_own_state("", false);
  for (const char* name : {newer_commands, older_commands}) {
    const Fd file(folder && !ids.empty() ? openat(folder.get(), name, O_RDONLY | O_CLOEXEC) : -1);
    const std::string all = file ? read_end(file, 0, 2 * largest_command_log, name) : "";
    for (std::string_view text = all; !text.empty() && !ids.empty();) {
      const std::string_view line = take_last_line(text);
      const auto id = ids.find(line.substr(0, recorded_id_length));
      if (id == ids.end()) continue;
      attempt("read a job's command", [&] { found[*id] = parse_json(line.substr(recorded_id_length), name); });
      ids.erase(id);
    }
  }
  return found;
}

}  // namespace gpuslot
