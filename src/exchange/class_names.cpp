#include "exchange/class_names.h"

#include <algorithm>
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

std::optional<size_t> column_of_names(const Names& header) {
  return data::column_called(header, {"name", "classname", "labelname", "displayname", "label",
                                      "class", "category", "names", "labels", "classes"});
}

/// The names are under a heading such as `name`, or are all that the rows hold beside a count.
Names column_of(std::string_view text, const fs::path& path) {
  Names names;
  std::optional<size_t> headed;
  int64_t first_number = 0;
  const auto visit = [&](const Names& fields, size_t line) {
    if (names.empty() && fields[0].starts_with("sep=")) return;
    if (!headed && names.empty() && (headed = column_of_names(fields))) return;
    if (names.empty()) first_number = fields[0] == "1" ? 1 : 0;
    const bool counted = fields.size() > 1 && headed != 0 && !fields[0].empty() &&
                         fields[0].find_first_not_of("0123456789") == std::string::npos;
    if (counted && fields[0] != std::to_string(first_number + std::ssize(names))) {
      refuse("{}, line {}, is out of order; sort the rows by their numbers.", path.string(), line);
    }
    const size_t column = headed.value_or(counted ? 1 : 0);
    if (!headed && fields.size() > column + 1) {
      refuse("{}, line {}, has several columns; head the one with the classes 'name'.",
             path.string(), line);
    }
    add_name(names, column < fields.size() ? data::without_formula_guard(fields[column]) : "", path,
             line);
  };
  // A single column shows its separator only where empty ones trail it.
  const std::string_view first_row = text.substr(0, text.find_first_of("\r\n"));
  const bool trails = first_row.ends_with(';') || first_row.ends_with('\t');
  data::read_table(text, path.native(), visit, trails ? first_row.back() : ',');
  return names;
}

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
  if (data::is_one_of(extension, {"csv", "tsv"})) return distinct(column_of(text, path));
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
