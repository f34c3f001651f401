#include "cli/table.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <numeric>

#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

using Widths = std::vector<std::size_t>;

constexpr std::size_t gap = 2;
constexpr std::string_view ellipsis = "...";
/// A column is cut down to the first before others are dropped, and to the second if that was not enough.
constexpr std::size_t readable_width = 14;
constexpr std::size_t least_width = 8;
/// A wider cell, such as a long command, shifts only its own row.
constexpr std::size_t widest_aligned = 80;

std::size_t terminal_width() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0) return SIZE_MAX;
  return size.ws_col == 0 ? 80 : size.ws_col;
}

struct Extent {
  std::size_t bytes = 0;
  std::size_t columns = 0;
};

/// The longest start of this valid UTF-8 that takes at most so many columns.
Extent measure(std::string_view text, std::size_t most = SIZE_MAX) {
  static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const before = uselocale(utf8);
  Extent extent;
  for (std::mbstate_t state{}; extent.bytes < text.size();) {
    wchar_t character = 0;
    const std::size_t length = std::mbrtowc(&character, &text[extent.bytes], text.size() - extent.bytes, &state);
    const auto columns = static_cast<std::size_t>(std::abs(wcwidth(character)));
    if (extent.columns + columns > most) break;
    extent = {extent.bytes + (length == 0 || length > 4 ? 1 : length), extent.columns + columns};
  }
  uselocale(before);
  return extent;
}

std::string shown(const Cell& cell) { return cell.text.empty() ? "-" : printable(cell.text); }

/// Of the cells that are no wider than `most`.
Widths widths_of(const std::vector<Row>& rows, std::size_t most = SIZE_MAX) {
  Widths widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (const std::size_t width = measure(shown(row[column])).columns; width <= most)
        widths[column] = std::max(widths[column], width);
    }
  }
  return widths;
}

std::size_t total_of(const Widths& widths) {
  return std::accumulate(widths.begin(), widths.end(), gap * widths.size()) - gap;
}

/// Takes from the widest of these columns, or of all if none is named, until the table fits.
Widths narrowed(Widths widths, const Row& headings, const Strings& named, std::size_t least, std::size_t room) {
  for (std::size_t& width : widths) width = std::min(width, room);
  while (total_of(widths) > room) {
    std::size_t* widest = nullptr;
    for (std::size_t column = 0; column < widths.size(); ++column) {
      if ((named.empty() || contains(named, headings[column].text)) &&
          widths[column] > (widest != nullptr ? *widest : least))
        widest = &widths[column];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

std::string laid_out(const std::vector<Row>& rows, const Widths& widths, bool cuts) {
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      std::string cell = shown(row[column]);
      if (cuts && measure(cell).columns > widths[column])
        cell = cell.substr(0, measure(cell, widths[column] - std::min(widths[column], ellipsis.size())).bytes)
                   .append(ellipsis.substr(0, widths[column]));
      text += paint(cell, row[column].colour);
      const std::size_t spare = widths[column] - std::min(widths[column], measure(cell).columns);
      text += column + 1 == row.size() ? "\n" : std::string(spare + gap, ' ');
    }
  }
  return text;
}

}  // namespace

std::string table(const std::vector<Row>& rows) { return laid_out(rows, widths_of(rows, widest_aligned), false); }

std::string table(std::vector<Row> rows, const Fit& fit) {
  const std::size_t room = terminal_width();
  if (total_of(widths_of(rows)) <= room) return table(rows);
  for (Row& row : rows) {
    for (Cell& cell : row) cell.text = cell.brief.empty() ? cell.text : cell.brief;
  }
  const auto cut = [&] { return narrowed(widths_of(rows), rows[0], fit.cut, readable_width, room); };
  for (const auto& heading : fit.dropped) {
    if (total_of(cut()) <= room) break;
    const auto column = std::ranges::find(rows[0], heading, &Cell::text) - rows[0].begin();
    if (column == std::ssize(rows[0])) continue;
    for (Row& row : rows) row.erase(row.begin() + column);
  }
  return laid_out(rows, narrowed(narrowed(cut(), rows[0], fit.cut, least_width, room), rows[0], {}, least_width, room),
                  true);
}

std::string paragraph(const std::string& text) {
  const std::size_t room = std::max(terminal_width(), readable_width);
  std::string lines;
  std::string rest = printable(text);
  for (std::size_t fits = 0; (fits = measure(rest, room).bytes) < rest.size();) {
    const std::size_t space = rest.rfind(' ', fits);
    const bool at_space = space != std::string::npos && space > gap;
    lines += rest.substr(0, at_space ? space : fits) + "\n";
    rest = std::string(gap, ' ') + rest.substr(at_space ? space + 1 : fits);
  }
  return lines + rest + "\n";
}

}  // namespace gpuslot::cli
