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
  Strings cut;      ///< these lose their ends
  Strings dropped;  ///< and then these go, in this order
};

/// The first row has the headings.
std::string table(const std::vector<Row>& rows);
/// The same, no wider than the terminal if standard output is one.
std::string table(std::vector<Row> rows, const Fit& fit);
/// A line of text, broken at spaces to fit that terminal.
std::string paragraph(const std::string& text);

}  // namespace gpuslot::cli
