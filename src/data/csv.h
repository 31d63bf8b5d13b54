#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rectifier::data {

constexpr size_t max_columns = 100'000;

/// Users' text as one CSV field: quoted where needed, and with an apostrophe before it where a
/// spreadsheet would take it for a formula. Numbers need no such care.
std::string csv_field(std::string_view text);

/// Takes off the apostrophe that csv_field() adds.
std::string_view without_formula_guard(std::string_view field);

/// The column whose heading, in lower case and with only its letters, is the earliest of `keys`.
std::optional<size_t> column_called(const std::vector<std::string>& header,
                                    std::initializer_list<std::string_view> keys);

/// One row's fields, without quotes or surrounding blanks, and the line that it starts on.
using RowVisitor = std::function<void(const std::vector<std::string>& fields, size_t line)>;

/// Reads a table as spreadsheets and editors save it, with commas, semicolons, tabs or bars
/// between the columns. Empty rows are passed over. `name` is for messages. `otherwise` separates
/// the columns where none of the others does.
void read_table(std::string_view bytes, std::string_view name, const RowVisitor& visit,
                char otherwise = ' ');

}  // namespace rectifier::data
