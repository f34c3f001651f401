// Aligned columns, safe for a terminal.
#pragma once

#include "cli/output.hpp"

namespace gpuslot::cli {

struct Cell {
  Cell(std::string content, Colour ink = Colour::none, std::string shorter = "")
      : text(std::move(content)), colour(ink), brief(std::move(shorter)) {}
  Cell(const char* content) : text(content) {}
  std::string text;  ///< an empty one shows as "-"
  Colour colour = Colour::none;
  std::string brief;  ///< takes its place if the table is too wide
};
using Row = std::vector<Cell>;

/// What gives way on a terminal that is too narrow, by the columns' headings.
struct Fit {
  Strings cut;      ///< these lose their ends; COMMAND keeps the part in which it differs from its neighbours
  Strings dropped;  ///< and then these go, in this order
};

/// The first row has the headings.
std::string table(const std::vector<Row>& rows);
/// The same, no wider than the terminal if standard output is one.
std::string table(std::vector<Row> rows, const Fit& fit);
/// A line of text, broken at spaces to fit that terminal.
std::string paragraph(const std::string& text);
/// The lines of a help text, broken at spaces to fit that terminal or else 80 columns. Each keeps to its last column.
std::string wrapped_help(const std::string& text);

/// Of the terminal on standard output.
std::size_t terminal_height();

}  // namespace gpuslot::cli
