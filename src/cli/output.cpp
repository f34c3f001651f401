#include "cli/output.hpp"

#include <cstdlib>

#include "sys/file.hpp"

namespace gpuslot::cli {
void print(std::string_view text) { write_all(STDOUT_FILENO, text, "standard output"); }

void print_to(const std::string& path, std::string_view text) {
  if (path.empty() || path == "-") {
    print(text);
    return;
  }
  struct stat status {};
  // replace_file renames a new file into place, which would replace a device, a pipe or a link rather than write to it.
  if (lstat(path.c_str(), &status) < 0 || S_ISREG(status.st_mode)) {
    replace_file(path, text);
    return;
  }
  write_all(open_path(path, O_WRONLY | O_CREAT | O_TRUNC, 0644).get(), text, path);
}

std::string paint(const std::string& text, Colour colour) {
  const char* no_colour = std::getenv("NO_COLOR");
  if (colour == Colour::none || (no_colour != nullptr && *no_colour != '\0') || isatty(STDOUT_FILENO) == 0) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

}  // namespace gpuslot::cli
