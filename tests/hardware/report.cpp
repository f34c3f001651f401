#include "report.hpp"

#include <pwd.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cctype>

#include "sys/file.hpp"
#include "sys/installed.hpp"
#include "sys/lists.hpp"

namespace gpuslot::suite {
namespace {

constexpr uid_t first_persons_uid = 1000;
constexpr std::size_t longest_detail = 400;

bool is_letter_or_digit(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0; }

void replace_word(std::string& text, const std::string& word, std::string_view with) {
  for (std::size_t at = 0; (at = lower(text).find(lower(word), at)) != std::string::npos;) {
    const bool stands_alone =
        (at == 0 || !is_letter_or_digit(text[at - 1])) && !is_letter_or_digit(text[at + word.size()]);
    if (stands_alone) text.replace(at, word.size(), with);
    at += stands_alone ? with.size() : 1;
  }
}

std::string public_form(const std::string& word) {
  const auto is_below = [&](const char* directory) { return word.starts_with(directory); };
  if (word.size() > 1 && word[0] == '/') {
    constexpr std::array system{"/dev", "/etc", "/lib", "/opt/rocm", "/proc", "/run/gpuslot", "/sys", "/usr"};
    return std::ranges::any_of(system, is_below) ? word : "<path>";
  }
  const auto digits = std::ranges::count_if(word, [](unsigned char each) { return std::isxdigit(each) != 0; });
  const bool is_serial = digits >= 16 && std::ssize(word) - digits <= 10;
  return is_serial ? "<id>" : word;
}

}  // namespace

std::string describe_end(const ChildResult& result) {
  if (!result.status) return "it did not end in time";
  if (!result.error.empty()) return result.error;
  const Strings lines = split(trim(result.output), '\n');
  return describe_status(*result.status) + (lines.empty() ? "" : ": " + lines.back());
}

Report::Report() {
  const auto add_user = [&](const passwd* user) {
    if (user == nullptr || user->pw_uid == 0) return;
    add_once(names_, user->pw_name);
    add_once(private_paths_, user->pw_dir);
  };
  add_user(getpwuid(getuid()));
  // A directory service may have too many to list.
  if (FILE* file = std::fopen("/etc/passwd", "re")) {
    while (const passwd* user = fgetpwent(file)) add_user(user->pw_uid >= first_persons_uid ? user : nullptr);
    std::fclose(file);
  }
  for (const char* variable : {"USER", "LOGNAME", "SUDO_USER"}) {
    if (const char* name = std::getenv(variable)) add_once(names_, name);
  }
  utsname system{};
  uname(&system);
  const std::string host = system.nodename;
  names_.insert(names_.end(), {host, host.substr(0, host.find('.'))});
  std::erase_if(names_, [](const std::string& name) { return name.empty() || name == "root"; });
  // First, as it may lie below a home.
  private_paths_.insert(private_paths_.begin(), dirname(dirname(dirname(own_program()))));
  std::erase_if(private_paths_, [](const std::string& path) { return path.size() < 2; });
}

std::string Report::anonymous(std::string text) const {
  // These may have spaces, at which the search for paths would stop.
  for (const auto& path : private_paths_) replace_word(text, path, "/home");
  std::string result;
  std::string word;
  for (const char each : text + ' ') {
    if (is_letter_or_digit(each) || contains(std::string_view("/-_."), each) || (each & 0x80) != 0) {
      word += each;
    } else {
      result += public_form(std::exchange(word, "")) + (each == '\n' ? ' ' : each);
    }
  }
  for (const auto& name : names_) replace_word(result, name, "<name>");
  return printable(trim(result).substr(0, longest_detail));
}

void Report::add(const std::string& check, const std::string& gpu, const Conclusion& conclusion) {
  const auto same = std::ranges::find_if(rows_, [&](const Row& row) {
    return row.check == check && row.conclusion.outcome == conclusion.outcome &&
           row.conclusion.detail == conclusion.detail;
  });
  Row& row = same != rows_.end() ? *same : rows_.emplace_back(Row{check, conclusion});
  if (!gpu.empty()) add_once(row.gpus, gpu);
  if (isatty(STDERR_FILENO) != 0) write_all(STDERR_FILENO, ".", "standard error");
}

bool Report::has(Outcome outcome, const std::string& check) const {
  return std::ranges::any_of(rows_, [&](const Row& row) {
    return row.conclusion.outcome == outcome && (check.empty() || row.check == check);
  });
}

std::string Report::text() const {
  constexpr std::array labels{"ok", "not run", "FAILED"};
  std::string text;
  for (const auto& fact : facts_) text += anonymous(fact) + "\n";
  text += "\n";
  std::array<int, 3> counts{};
  for (const Row& row : rows_) {
    const auto outcome = static_cast<std::size_t>(row.conclusion.outcome);
    const Strings parts = without(Strings{join(row.gpus, " "), anonymous(row.conclusion.detail)}, &std::string::empty);
    text += fmt::format("{:8} {:11} {}\n", labels.at(outcome), row.check, join(parts, ": "));
    ++counts.at(outcome);
  }
  const char* verdict = passed() ? "Passed" : counts[2] > 0 ? "Failed" : "No pass, as no GPU was put to work";
  return text + fmt::format("\n{}: {} ok, {} failed, {} not run.\n", verdict, counts[0], counts[2], counts[1]);
}

}  // namespace gpuslot::suite
