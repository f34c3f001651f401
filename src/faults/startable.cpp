#include <cerrno>

#include "faults/probe.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns why the file cannot be executed, or "". A file that this user may not look at counts as good, since root
/// may.
std::string why_not_executable(const std::string& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) < 0) return errno == EACCES ? "" : quote(file) + " does not exist";
  if (!S_ISREG(status.st_mode) || (status.st_mode & 0111) == 0) return quote(file) + " is not executable";
  std::string start(256, '\0');
  std::ignore = read(Fd(open(file.c_str(), O_RDONLY | O_CLOEXEC)).get(), start.data(), start.size());
  if (!start.starts_with("#!")) return "";
  // The kernel too takes a carriage return as part of the interpreter's name.
  const std::size_t first = std::min(start.find_first_not_of(" \t", 2), start.size());
  const std::string interpreter =
      start.substr(first, start.find_first_of(std::string_view(" \t\n\0", 4), first) - first);
  const bool is_absent = access(interpreter.c_str(), F_OK) < 0 && errno == ENOENT;
  return is_absent ? fmt::format("'{}' needs '{}', which does not exist", file, printable(interpreter)) : "";
}

std::string why_not_found(const std::string& program, const std::string& path) {
  if (contains(program, '/')) return why_not_executable(program);
  for (const auto& directory : split(path, ':')) {
    if (const std::string file = fmt::format("{}/{}", directory, program); exists(file))
      return why_not_executable(file);
  }
  return fmt::format("'{}' is not in {}", program, path);
}

ChildResult ask_shell(const Strings& arguments) {
  Strings command{"/bin/sh"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return Child([&](const Channel& /*parent*/) -> int {
           setenv("PATH", "/nonexistent", 1);
           execute(command);
         })
      .finish(uptime() + std::chrono::seconds(10));
}

/// Returns the programs of a plain pipeline. It stops at a quote, a variable or another command, since only a shell can
/// understand what follows.
Strings programs_in(const std::string& script) {
  Strings programs;
  for (const auto& part : split(script.substr(0, script.find_first_of("'\"$`(){;&#\\\n")), '|')) {
    const std::string text(trim(part));
    const std::string word = text.substr(0, text.find_first_of(" \t"));
    if (word.empty() || !is_made_of(word, "_-+./")) break;
    programs.push_back(word);
  }
  return programs;
}

}  // namespace

std::string why_not_startable(const Strings& command, const std::string& path) {
  if (command.empty() || is_builtin(command)) return "";
  if (command.size() != 3 || command[0] != "/bin/sh" || command[1] != "-c") return why_not_found(command[0], path);
  if (const ChildResult parsed = ask_shell({"-nc", command[2]}); parsed.status.value_or(0) != 0)
    return std::string(trim(parsed.output));
  for (const auto& program : programs_in(command[2])) {
    std::string obstacle = why_not_found(program, path);
    const auto is_shell_builtin = [&] {
      return !contains(program, '/') && ask_shell({"-c", "command -v \"$0\"", program}).status == 0;
    };
    if (!obstacle.empty() && !is_shell_builtin()) return obstacle;
  }
  return "";
}

Strings unstartable_commands(const Settings& settings) {
  const HealthSettings& health = settings.health;
  Strings sentences;
  std::vector<std::pair<std::string, Strings>> commands{{"health.probe", health.probe},
                                                        {"health.vfio_probe", health.vfio_probe},
                                                        {"health.recover", health.recover},
                                                        {"notify", settings.notify}};
  for (const auto& [vendor, command] : health.vendor_probes) commands.emplace_back("health.probe." + vendor, command);
  for (const auto& [key, command] : commands) {
    const std::string obstacle = why_not_startable(command);
    if (!obstacle.empty()) sentences.push_back(fmt::format("{} cannot be started: {}", key, obstacle));
  }
  return sentences;
}

}  // namespace gpuslot
