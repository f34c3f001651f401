#include "jobs/named_descriptors.hpp"

#include <unistd.h>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

void add_descriptors_in(const std::string& word, std::vector<NamedDescriptor>& found) {
  const auto add = [&](int number, std::size_t start, std::size_t end) {
    const bool is_whole = end == word.size() && (start == 0 || (word[start - 1] == '=' && !contains(word, ' ')));
    if (number != STDOUT_FILENO && number != STDERR_FILENO) found.push_back({number, is_whole ? word : ""});
  };
  if (word == "-" || (word.starts_with('-') && word.ends_with("=-"))) add(STDIN_FILENO, word.size() - 1, word.size());
  constexpr std::string_view input = "/dev/stdin";
  if (const std::size_t at = word.find(input); at != std::string::npos) add(STDIN_FILENO, at, at + input.size());
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    for (std::size_t at = word.find(folder); at != std::string::npos; at = word.find(folder, at + 1)) {
      const std::size_t digits = at + folder.size();
      const std::size_t end = std::min(word.find_first_not_of("0123456789", digits), word.size());
      if (const auto number = parse_number<int>(word.substr(digits, end - digits))) add(*number, at, end);
    }
  }
}

}  // namespace

std::vector<NamedDescriptor> named_descriptors(const Strings& command) {
  std::vector<NamedDescriptor> found;
  for (const auto& word : command) add_descriptors_in(word, found);
  return found;
}

std::vector<int> descriptors_to_keep(const Strings& command) {
  std::vector<int> kept;
  for (const auto& [number, word] : named_descriptors(command)) {
    const bool is_inherited = fcntl(number, F_GETFD) == 0;  // gpuslot's own descriptors are all close-on-exec
    if (is_inherited && isatty(number) == 0) {
      add_once(kept, number);
    } else if (is_inherited && !word.empty()) {
      throw Error(quote(word) + " names the terminal, which a detached job does not have",
                  fmt::format("add {0}<FILE, or {0}</dev/null if the job reads nothing",
                              number == 0 ? "" : std::to_string(number)),
                  Exit::usage);
    } else if (!word.empty() && number != STDIN_FILENO) {
      throw Error(quote(word) + " names a descriptor that is not open", "save the input in a file", Exit::usage);
    }
  }
  return kept;
}

void stop_sharing_position(int descriptor) {
  struct stat status {};
  check(fstat(descriptor, &status), "fstat");
  if (!S_ISREG(status.st_mode) || (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY) return;
  // Reopening fails for a file that another user has opened for us, as under sudo. The position then stays shared.
  attempt("open the job's input again", [&] {
    const Fd own = open_path(fmt::format("/proc/self/fd/{}", descriptor), O_RDONLY);
    check(lseek(own.get(), lseek(descriptor, 0, SEEK_CUR), SEEK_SET), "lseek");
    check(dup2(own.get(), descriptor), "dup2");
  });
}

}  // namespace gpuslot
