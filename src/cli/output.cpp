#include "cli/output.hpp"

#include <algorithm>
#include <cstdlib>

#include "sys/file.hpp"

namespace gpuslot::cli {
namespace {

std::string shown(const Cell& cell) { return cell.text.empty() ? "-" : printable(cell.text); }

std::size_t width_of(const std::string& text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

}  // namespace

void print(std::string_view text) { write_all(STDOUT_FILENO, text, "standard output"); }

void print_to(const std::string& path, std::string_view text) {
  if (path.empty() || path == "-") return print(text);
  struct stat status {};
  // A rename would replace a device, a pipe or a link rather than write to it.
  if (lstat(path.c_str(), &status) < 0 || S_ISREG(status.st_mode)) return replace_file(path, text);
  write_all(open_path(path, O_WRONLY | O_CREAT | O_TRUNC, 0644).get(), text, path);
}

std::string paint(const std::string& text, Colour colour) {
  const char* no_colour = std::getenv("NO_COLOR");
  if (colour == Colour::none || (no_colour != nullptr && *no_colour != '\0') || isatty(STDOUT_FILENO) == 0) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

std::string table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(shown(row[column])));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = shown(row[column]);
      text += paint(cell, row[column].colour);
      text += column + 1 == row.size() ? "\n" : std::string(widths[column] - width_of(cell) + 2, ' ');
    }
  }
  return text;
}

}  // namespace gpuslot::cli
