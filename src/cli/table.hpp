// Aligned columns, safe for a terminal.
#pragma once

#include "cli/output.hpp"

namespace gpuslot::cli {

struct Cell {
  Cell(std::string content, Colour ink = Colour::none, std::string shorter = "")
      : text(std::move(content)), colour(ink), brief(std::move(shorter)) {}
  Cell(const char* content) : text(content) {}
  std::string text;  ///< shown as "-" if empty
  Colour colour = Colour::none;
  std::string brief;  ///< if not empty, replaces `text` when the table is too wide
};
using Row = std::vector<Cell>;

/// Names, by their headings, the columns that give way on a terminal that is too narrow.
struct Fit {
  Strings cut;      ///< columns whose cells are cut short; a COMMAND keeps the part that differs from its neighbours
  Strings dropped;  ///< columns that are removed, in this order, if cutting is not enough
};

/// Lays out the rows in aligned columns. The first row has the headings.
std::string table(const std::vector<Row>& rows);
/// Lays out the rows in aligned columns, and narrows the table as `fit` says if it is wider than the terminal.
std::string table(std::vector<Row> rows, const Fit& fit);
/// Breaks one line of text at spaces, so that it fits the terminal.
std::string paragraph(const std::string& text);
/// Breaks the lines of a help text at spaces, so that they fit the terminal, or 80 columns if there is no terminal. A
/// broken line continues under the start of its last column.
std::string wrapped_help(const std::string& text);

/// Returns the number of rows of the terminal on standard output, or 24 if the number is not known.
std::size_t terminal_height();

}  // namespace gpuslot::cli
