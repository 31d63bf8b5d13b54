#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rectifier::data {

/// Users' text as one CSV field: quoted where needed, and with an apostrophe before it where a
/// spreadsheet would take it for a formula. Numbers need no such care.
std::string csv_field(std::string_view text);

/// Takes off the apostrophe that csv_field() adds.
std::string_view without_formula_guard(std::string_view field);

/// One row's fields, without quotes or surrounding blanks, and the line that it starts on.
using RowVisitor = std::function<void(const std::vector<std::string>& fields, size_t line)>;

/// Reads a table as spreadsheets and editors save it, with commas, semicolons, tabs or a blank
/// between the columns. Empty rows are passed over. `name` is for messages.
void read_table(std::string_view bytes, std::string_view name, const RowVisitor& visit);

}  // namespace rectifier::data
