// CSV and text lists of paths and labels.
#include <algorithm>
#include <map>
#include <optional>

#include "data/csv.h"
#include "data/file_names.h"
#include "data/layouts.h"
#include "data/list_finder.h"

namespace rectifier::data {
namespace {

using Fields = std::vector<std::string>;

/// How many rows are searched for the first image.
constexpr size_t rows_to_probe = 100;
/// And how many columns, for a name that has no extension and no heading. Each try costs a look-up
/// in every folder beside the list, and a table of pixels has hundreds of columns.
constexpr size_t columns_to_probe = 16;
constexpr size_t cells_at_once = 1 << 17;

struct Row {
  Fields fields;
  size_t line;

  std::string_view at(size_t column) const {
    return column < fields.size() ? without_formula_guard(fields[column]) : std::string_view();
  }
};

struct Columns {
  size_t first_row = 0;
  size_t path = 0;
  std::optional<size_t> label;
  std::optional<size_t> split;
  Fields header;
};

std::optional<size_t> label_column(const Fields& header) {
  return column_called(header, {"label", "class", "classname", "labelname", "labels", "category",
                                "target", "classid", "labelid"});
}

/// The column in which a row names a file. A row number or a label such as 3 must not be taken for
/// 3.png, so extensions and the row above, which may be a header, count first.
std::optional<size_t> path_column(const Row& row, const Fields& above, Finder& finder) {
  const bool has_extension = std::ranges::any_of(row.fields, has_image_extension);
  const auto headed = column_called(above, {"path", "filepath", "imagepath", "filename", "file",
                                            "image", "imagename", "imageid", "img", "id"});
  if (headed && finder.settle_on(row.at(*headed))) return headed;
  for (size_t column = 0; column < row.fields.size(); ++column) {
    const bool unnamed = column < above.size() && above[column].empty();
    const bool possible =
        has_extension ? has_image_extension(row.fields[column])
                      : column < columns_to_probe && !unnamed && column != label_column(above);
    if (possible && finder.settle_on(row.at(column))) return column;
  }
  return std::nullopt;
}

/// Finds the first row that names a file. Rows of missing files may come before it, before those a
/// header, and before that titles.
std::optional<Columns> find_start(const std::vector<Row>& rows, Finder& finder) {
  std::optional<size_t> known_header;
  for (size_t row = 0; row < std::min(rows.size(), rows_to_probe); ++row) {
    const size_t above = known_header.value_or(row - 1);
    const auto column = path_column(rows[row], row > 0 ? rows[above].fields : Fields(), finder);
    if (!column) {
      if (rows[row].fields.size() > 1 && label_column(rows[row].fields)) known_header = row;
      continue;
    }
    if (known_header)
      return Columns{*known_header + 1, *column, {}, {}, rows[*known_header].fields};
    Columns columns{row, *column};
    for (size_t before = row; before-- > 0;) {
      if (has_image_extension(rows[before].at(*column))) {
        columns.first_row = before;
      } else if (columns.header.empty() && rows[before].fields.size() > 1) {
        columns.header = rows[before].fields;
      }
    }
    return columns;
  }
  return std::nullopt;
}

/// Without a telling header, a column of "train" and "val" is the split, and the label is the one
/// column that is left.
void choose_columns(const std::vector<Row>& rows, const std::string& path, Columns& columns) {
  columns.label = label_column(columns.header);
  columns.split = column_called(columns.header, {"split", "subset", "partition"});
  const auto body = std::span(rows).subspan(columns.first_row);
  const auto sample = body.first(std::min(body.size(), rows_to_probe));
  const auto holds_splits = [&](size_t column) {
    return 2 * std::ranges::count_if(
                   sample,
                   [&](const Row& row) { return split_named(row.at(column)).has_value(); }) >
           std::ssize(sample);
  };

  size_t width = 0;
  for (const Row& row : sample) width = std::max(width, row.fields.size());
  std::vector<size_t> others;
  for (size_t column = 0; column < width; ++column) {
    const auto filled = [&](const Row& row) { return !row.at(column).empty(); };
    const bool unnamed = column < columns.header.size() && columns.header[column].empty();
    if (column == columns.path || column == columns.label || column == columns.split || unnamed)
      continue;
    if (!columns.split && width > 2 && holds_splits(column)) {
      columns.split = column;
    } else if (std::ranges::any_of(sample, filled)) {
      others.push_back(column);
    }
  }
  if (columns.label || others.empty()) return;
  if (others.size() > 1) {
    refuse("{} has several columns that could be the label; head the right one 'label'.", path);
  }
  columns.label = others[0];
}

Split split_of(const Row& row, const Columns& columns, const Finder& finder,
               const std::string& path) {
  if (!columns.split) return finder.split().value_or(Split::train);
  const std::string_view cell = row.at(*columns.split);
  if (const auto split = split_named(cell)) return *split;
  if (cell == name_of(Split::unused)) return Split::unused;
  refuse("Line {} of {} has the split '{}'; write train, val or test.", row.line, path, cell);
}

/// What a formula leaves where it found no label.
bool is_spreadsheet_error(std::string_view cell) {
  return cell.starts_with('#') &&
         is_one_of(cell, {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"});
}

/// Takes a list's rows a stretch at a time, so that a wide table is never held whole.
class ListReader {
 public:
  ListReader(const Tree& tree, const File& list, Catalogue& catalogue)
      : tree_(tree), path_(tree.path_of(list.name)), finder_(tree, list), catalogue_(catalogue) {}

  /// False if the list has no labels.
  bool read(std::string_view text) {
    if (std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')) >
        static_cast<int64_t>(max_files)) {
      refuse("{} has over {} rows, which is the limit; use a part of it.", path_, max_files);
    }
    size_t cells = 0;
    read_table(text, path_, [&](const Fields& fields, size_t line) {
      if (std::ranges::any_of(fields, [](const auto& cell) { return valid_utf8(cell) != cell; })) {
        refuse("Line {} of {} is not UTF-8 text; save it as CSV UTF-8.", line, path_);
      }
      rows_.push_back({fields, line});
      cells += fields.size();
      if (cells < cells_at_once ||
          (!columns_ && rows_.size() < 2 * rows_to_probe && cells < 16 * cells_at_once)) {
        return;
      }
      take_rows();
      cells = 0;
    });
    take_rows();
    return columns_->label.has_value();
  }

 private:
  void take_rows() {
    const size_t first = columns_ ? 0 : recognise_columns();
    const auto body = std::span(rows_).subspan(columns_->label ? first : rows_.size());
    std::vector<Finder::Found> found(body.size());
    tree_.for_each_in_runs(body.size(),
                           [&](size_t i) { found[i] = finder_.find(body[i].at(columns_->path)); });
    for (size_t i = 0; i < body.size(); ++i) add(body[i], found[i]);
    rows_.clear();
  }

  /// Returns the first row below the header.
  size_t recognise_columns() {
    columns_ = find_start(rows_, finder_);
    if (!columns_) {
      refuse("{} names no image that exists; give a path, relative to the list, and a label a row.",
             path_);
    }
    choose_columns(rows_, path_, *columns_);
    return columns_->first_row;
  }

  void add(const Row& row, const Finder::Found& found) {
    const auto& [name, location, outside_tree] = found;
    std::string_view label = row.at(*columns_->label);
    if (is_spreadsheet_error(label)) label = {};
    std::vector<Skipped>& skipped = catalogue_.dataset.skipped;
    if (!location && (row.fields == columns_->header || row.fields[0].starts_with('#'))) return;
    if (!location && !has_image_extension(name) &&
        (row.at(columns_->path).empty() || label.empty() || row.at(0) == "Total")) {
      skipped.push_back({fmt::format("{}:{}", path_, row.line), "names no image"});
    } else if (label.empty()) {
      skipped.push_back({tree_.path_of(name), "has no label"});
      ++catalogue_.stray_images;
    } else if (const Split split = split_of(row, *columns_, finder_, path_);
               split != Split::unused) {
      Location place = location.value_or(Storage::nowhere);
      if (location && outside_tree) place = tree_.storage()->add_file(name, place);
      catalogue_.add({name, place}, label, split);
    }
  }

  const Tree& tree_;
  std::string path_;
  Finder finder_;
  Catalogue& catalogue_;
  std::vector<Row> rows_;
  std::optional<Columns> columns_;
};

/// With plain blanks for no-break spaces, and without spaces of no width.
std::string as_it_looks(std::string name) {
  for (const auto& [from, to] : {std::pair<std::string_view, const char*>{"\xC2\xA0", " "},
                                 {"\xE2\x80\xAF", " "},
                                 {"\xE2\x80\x8B", ""},
                                 {"\xEF\xBB\xBF", ""}}) {
    for (size_t at = name.find(from); at != std::string::npos; at = name.find(from, at)) {
      name.replace(at, from.size(), to);
    }
  }
  return name;
}

/// A pasted label that looks just like a typed one is that label. Its own class is left empty.
void merge_lookalikes(Dataset& dataset) {
  std::unordered_map<std::string_view, int> known;
  for (const std::string& name : dataset.classes) known.emplace(name, known.size());
  std::vector<int> labels;
  for (const std::string& name : dataset.classes) {
    const auto plain = known.find(as_it_looks(name));
    labels.push_back(plain != known.end() ? plain->second : static_cast<int>(labels.size()));
  }
  for (Item& item : dataset.items) item.label = labels[item.label];
}

void note_missing_values(Catalogue& catalogue) {
  for (const std::string& name : catalogue.dataset.classes) {
    if (!is_one_of(name, {"NaN", "nan", "NA", "N/A", "n/a", "NULL", "null"})) continue;
    catalogue.note("The label '{}' is taken as a class; empty those cells if it means none.", name);
  }
}

void note_similar_classes(Catalogue& catalogue) {
  std::map<std::string, std::string> seen;
  for (const std::string& name : catalogue.dataset.classes) {
    const auto [known, added] =
        seen.emplace(lower_case(name.ends_with(".0") ? without_extension(name) : name), name);
    if (added) continue;
    return catalogue.note("The labels '{}' and '{}' are spelt differently, and so are two classes.",
                          known->second, name);
  }
}

}  // namespace

bool is_list(std::string_view name) {
  return is_one_of(extension_of(name), {"csv", "tsv", "txt", "lst"});
}

void read_lists(const Tree& tree, const std::vector<File>& lists, Catalogue& catalogue) {
  catalogue.dataset.layout = lists.size() == 1 ? "a list" : "lists";
  for (const File& list : lists) {
    if (ListReader(tree, list, catalogue).read(as_text(tree.open(list).bytes))) continue;
    const std::string path = tree.path_of(list.name);
    if (lists.size() == 1) refuse("{} has no labels; add a column of them.", path);
    catalogue.note("{} has no labels, and is left out.", path);
  }
  std::ranges::stable_sort(catalogue.dataset.items, {}, &Item::name);
  merge_lookalikes(catalogue.dataset);
  note_similar_classes(catalogue);
  note_missing_values(catalogue);
}

}  // namespace rectifier::data
