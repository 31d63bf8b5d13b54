#include "exchange/class_names.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "data/csv.h"
#include "data/file_names.h"
#include "exchange/text_files.h"
#include "model/graph.h"

namespace rectifier::exchange {
namespace {

namespace fs = std::filesystem;
using model::Json;
using Names = std::vector<std::string>;

constexpr size_t largest_text = 64 << 20;
constexpr size_t most_cells = 4'000'000;
const std::initializer_list<std::string_view> name_headings{
    "name",  "classname", "labelname", "displayname", "label",
    "class", "category",  "names",     "labels",      "classes"};

void add_name(Names& names, std::string_view name, const fs::path& path, size_t line) {
  if (name.empty()) refuse("{}, line {}, is empty; give one class a line.", path.string(), line);
  if (std::ssize(names) == model::limits::channels) {
    refuse("{} names more than {} classes, the limit.", path.string(), names.size());
  }
  names.emplace_back(name);
}

Names lines_of(std::string_view text, const fs::path& path) {
  constexpr const char* blanks = " \t\r\n";
  const char end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  Names names;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find(end));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = line.substr(0, line.find_last_not_of(blanks) + 1);
    line.remove_prefix(std::min(line.find_first_not_of(blanks), line.size()));
    add_name(names, line, path, names.size() + 1);
  }
  return names;
}

bool is_name_heading(const std::string& heading) {
  return data::column_called({heading}, name_headings).has_value();
}

/// A sheet of classes: a column of names, and perhaps one that numbers them.
class ClassTable {
 public:
  ClassTable(std::string_view text, const fs::path& path) : path_(path) {
    // A single column shows its separator only where empty ones trail it.
    const std::string_view first_row = text.substr(0, text.find_first_of("\r\n"));
    const bool trails = first_row.ends_with(';') || first_row.ends_with('\t');
    data::read_table(
        text, path.native(), [&](const Names& fields, size_t line) { add_row(fields, line); },
        trails ? first_row.back() : ',');
  }

  /// In the order of their numbers, or else of the rows.
  Names names() const {
    if (lines_.empty()) return {};
    const size_t named = column_of_names();
    std::optional<std::vector<size_t>> order;
    for (size_t column = 0; column < columns_.size(); ++column) {
      if (column == named || !counts_classes(column)) continue;
      const std::vector<size_t> own = rows_by_number(column);
      if (order.value_or(own) != own) {
        refuse("{} numbers its classes in two ways; remove one of those columns.", path_.string());
      }
      order = own;
    }
    Names names;
    for (size_t i = 0; i < lines_.size(); ++i) {
      const size_t row = order ? (*order)[i] : i;
      add_name(names, data::without_formula_guard(columns_[named][row]), path_, lines_[row]);
    }
    return names;
  }

 private:
  void add_row(const Names& fields, size_t line) {
    if (lines_.empty() && fields[0].starts_with("sep=")) return;
    if (lines_.empty() && header_.empty() && std::ranges::any_of(fields, is_name_heading)) {
      header_ = fields;
      return;
    }
    const size_t width = std::max({columns_.size(), fields.size(), header_.size()});
    if (width * (lines_.size() + 1) > most_cells) {
      refuse("{} has over {} cells, the limit; keep the names alone.", path_.string(), most_cells);
    }
    columns_.resize(width, Names(columns_.size() < width ? lines_.size() : 0));
    for (size_t column = 0; column < width; ++column) {
      columns_[column].push_back(column < fields.size() ? fields[column] : "");
    }
    lines_.push_back(line);
  }

  bool is_numeric(size_t column) const {
    return std::ranges::all_of(columns_[column], [](const std::string& cell) {
      return !cell.empty() && cell.find_first_not_of("0123456789") == std::string::npos;
    });
  }

  /// Numbers are the names only where nothing else could be.
  size_t column_of_names() const {
    Names headings = header_;
    std::vector<size_t> worded;
    for (size_t column = 0; column < columns_.size(); ++column) {
      if (!is_numeric(column)) {
        worded.push_back(column);
      } else if (column < headings.size()) {
        headings[column].clear();
      }
    }
    if (const auto headed = data::column_called(headings, name_headings)) return *headed;
    if (worded.size() == 1) return worded[0];
    if (worded.empty()) {
      if (const auto headed = data::column_called(header_, name_headings)) return *headed;
      if (columns_.size() == 1) return 0;
    }
    refuse("{} has several columns; head the one with the classes 'name'.", path_.string());
  }

  /// Other numbers, such as each class's images, have other headings.
  bool counts_classes(size_t column) const {
    const std::string heading = column < header_.size() ? header_[column] : "";
    return is_numeric(column) &&
           (heading.empty() || is_name_heading(heading) ||
            data::column_called({heading}, {"id", "index", "idx", "number", "no", "classid",
                                            "labelid", "classindex", "labelindex", "target"}));
  }

  std::vector<size_t> rows_by_number(size_t column) const {
    const Names& cells = columns_[column];
    std::vector<size_t> numbers(cells.size(), SIZE_MAX);
    for (size_t row = 0; row < cells.size(); ++row) {
      std::from_chars(cells[row].data(), cells[row].data() + cells[row].size(), numbers[row]);
    }
    const size_t first = std::min<size_t>(std::ranges::min(numbers), 1);
    std::vector<size_t> rows(cells.size(), SIZE_MAX);
    for (size_t row = 0; row < cells.size(); ++row) {
      const size_t place = numbers[row] - first;
      if (place >= rows.size() || rows[place] != SIZE_MAX) {
        refuse("{}, line {}, has the number {:.20}; number the classes from 0 or 1, each once.",
               path_.string(), lines_[row], cells[row]);
      }
      rows[place] = row;
    }
    return rows;
  }

  fs::path path_;
  Names header_;
  std::vector<Names> columns_;
  std::vector<size_t> lines_;
};

}  // namespace

std::string read_text(const fs::path& path) {
  const MappedFile file(path);
  std::string_view text = file.text();
  if (text.size() > largest_text) {
    refuse("{} is larger than {} MB, the limit; check the path.", path.string(),
           largest_text >> 20);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return std::string(text);
}

/// Keras's entries are lists that end with the name.
std::vector<std::string> classes_in_json(const Json& stored) {
  std::vector<std::string> names;
  for (size_t index = 0; index < stored.size(); ++index) {
    const Json& entry = stored.is_array() ? stored[index] : stored.at(std::to_string(index));
    const Json& name = entry.is_array() ? entry.at(entry.size() - 1) : entry;
    names.push_back(name.is_number() ? name.dump() : name.get<std::string>());
  }
  return distinct(std::move(names));
}

std::vector<std::string> numbered_classes(int count) {
  std::vector<std::string> classes;
  for (int index = 0; index < count; ++index) classes.push_back(std::to_string(index));
  return classes;
}

std::vector<std::string> distinct(std::vector<std::string> classes) {
  std::set<std::string> seen;
  for (size_t index = 0; index < classes.size(); ++index) {
    while (!seen.insert(classes[index]).second) classes[index] += fmt::format(" ({})", index);
  }
  return classes;
}

std::vector<std::string> read_classes(const fs::path& path) {
  const std::string text = read_text(path);
  if (text.find('\0') != std::string::npos || data::valid_utf8(text) != text) {
    refuse("{} is not UTF-8 text; save it as that.", path.string());
  }
  const std::string extension = data::extension_of(path.native());
  if (data::is_one_of(extension, {"csv", "tsv"})) return distinct(ClassTable(text, path).names());
  if (extension != "json" && !text.starts_with('{') && !Json::accept(text)) {
    return distinct(lines_of(text, path));
  }
  try {
    return classes_in_json(model::parse_json(text, path.native()));
  } catch (const Json::exception&) {
    refuse(
        "{} is neither a JSON list of names nor an object with the keys 0, 1...; give one class a "
        "line.",
        path.string());
  }
}

}  // namespace rectifier::exchange
