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
/// A column is cut down to readable_width before other columns are dropped, and to least_width if dropping them was not
/// enough.
constexpr std::size_t readable_width = 14;
constexpr std::size_t least_width = 8;
/// A cell that is wider than this, such as a long command, does not widen its column, and so shifts only its own row.
constexpr std::size_t widest_aligned = 80;

std::size_t terminal_width() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) return size.ws_col == 0 ? 80 : size.ws_col;
  // watch(1) reads the output through a pipe, and gives its width in COLUMNS.
  const char* columns = std::getenv("COLUMNS");
  const std::size_t said = parse_number<std::size_t>(columns != nullptr ? columns : "").value_or(0);
  return said == 0 ? SIZE_MAX : said;
}

struct Extent {
  std::size_t bytes = 0;
  std::size_t columns = 0;
};

/// Measures the longest start of `text` that takes at most `most` columns. The text must be valid UTF-8.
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

/// Returns the width of each column, ignoring the cells that are wider than `most`.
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

/// Narrows the widest of the `named` columns, or of all columns if none is named, again and again until the table fits
/// `room` or each of those columns is down to `least`.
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

/// Returns the offset at which a cell first differs from the cell above it or the cell below it, whichever offset is
/// later.
std::size_t place_of_difference(const std::vector<Row>& rows, std::size_t row, std::size_t column) {
  const std::string text = shown(rows[row][column]);
  std::size_t place = 0;
  for (const std::size_t other : {row - 1, row + 1}) {
    if (other == 0 || other >= rows.size()) continue;
    const std::string theirs = shown(rows[other][column]);
    const auto same = static_cast<std::size_t>(std::ranges::mismatch(text, theirs).in1 - text.begin());
    if (same < text.size()) place = std::max(place, same);
  }
  return place;
}

/// Replaces text before the word at offset `place` with an ellipsis, as far as it takes to bring that word within
/// `width` columns.
std::string with_place_in_view(const std::string& text, std::size_t place, std::size_t width) {
  const std::size_t word_end = std::min(text.find(' ', place), text.size());
  const std::size_t after = word_end == text.size() ? 0 : ellipsis.size();
  if (measure(text.substr(0, word_end)).columns + after <= width) return text;
  const std::string head =
      text.substr(0, measure(text, width >= 2 * readable_width ? width / 3 : 0).bytes).append(ellipsis);
  std::size_t start = 0;
  const auto is_too_long = [&] { return measure(head + text.substr(start, word_end - start)).columns + after > width; };
  while (is_too_long()) {
    const std::size_t step = measure(text.substr(start, 8), 2).bytes;
    if (step == 0 || start + step > place) break;
    start += step;
  }
  return start <= head.size() ? text : head + text.substr(start);
}

/// Breaks a text into lines of at most `room` columns, at spaces where possible. Each line after the first starts with
/// `indent` spaces.
std::string broken_at_spaces(std::string rest, std::size_t room, std::size_t indent) {
  std::string lines;
  while (true) {
    const std::size_t fits = measure(rest, room).bytes;
    if (fits >= rest.size()) break;
    const std::size_t space = rest.rfind(' ', fits);
    const bool at_space = space != std::string::npos && space > indent;
    lines += rest.substr(0, at_space ? space : fits) + "\n";
    rest = std::string(indent, ' ') + rest.substr(at_space ? space + 1 : fits);
  }
  return lines + rest + "\n";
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
    for (Cell& cell : row) {
      if (!cell.brief.empty()) cell.text = cell.brief;
    }
  }
  const auto cut = [&] { return narrowed(widths_of(rows), rows[0], fit.cut, readable_width, room); };
  for (const auto& heading : fit.dropped) {
    if (total_of(cut()) <= room) break;
    const auto column = std::ranges::find(rows[0], heading, &Cell::text) - rows[0].begin();
    if (column == std::ssize(rows[0])) continue;
    for (Row& row : rows) row.erase(row.begin() + column);
  }
  const Widths widths = narrowed(narrowed(cut(), rows[0], fit.cut, least_width, room), rows[0], {}, least_width, room);
  const std::vector<Row> whole = rows;
  const auto commands = static_cast<std::size_t>(std::ranges::find(rows[0], "COMMAND", &Cell::text) - rows[0].begin());
  for (std::size_t row = 1; commands < widths.size() && row < rows.size(); ++row) {
    rows[row][commands].text =
        with_place_in_view(shown(whole[row][commands]), place_of_difference(whole, row, commands), widths[commands]);
  }
  return laid_out(rows, widths, true);
}

std::string paragraph(const std::string& text) {
  return broken_at_spaces(printable(text), std::max(terminal_width(), readable_width), gap);
}

std::string wrapped_help(const std::string& text) {
  const std::size_t room = terminal_width() == SIZE_MAX ? 80 : std::max(terminal_width(), readable_width);
  std::string lines;
  for (const auto& line : split(text.substr(0, text.find_last_not_of('\n') + 1), '\n')) {
    const std::size_t last_gap = line.rfind("  ");
    const std::size_t column = last_gap == std::string::npos ? 0 : last_gap + gap;
    lines += broken_at_spaces(line, room, column + readable_width <= room ? column : gap);
  }
  return lines;
}

std::size_t terminal_height() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row == 0 ? 24 : size.ws_row;
}

}  // namespace gpuslot::cli
