// CSV and text lists of paths and labels.
#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "data/csv.h"
#include "data/file_names.h"
#include "data/layouts.h"

namespace rectifier::data {
namespace fs = std::filesystem;
namespace {

using Fields = std::vector<std::string>;

/// How many rows are searched for the first image.
constexpr size_t rows_to_probe = 100;

struct Row {
  Fields fields;
  size_t line;

  std::string_view at(size_t column) const {
    return column < fields.size() ? without_formula_guard(fields[column]) : std::string_view();
  }
};

/// Finds the files that one list names. They may lie in a folder beside it, and lack their
/// extensions.
class Finder {
 public:
  Finder(const Tree& tree, const File& list, bool on_disk)
      : tree_(tree), list_(list), on_disk_(on_disk), folder_(folder_of(list.name)) {}

  /// Whether `cell` names a file. If so, later paths are looked for in the same folder.
  bool settle_on(std::string_view cell) {
    if (cell.empty()) return false;
    const std::string own(folder_of(list_.name));
    std::vector<std::string> matches;
    for (const std::string& folder : candidates()) {
      folder_ = folder;
      if (!find(cell).second) continue;
      const bool same_split = split_mentioned(folder.substr(own.size())) == split_ && split_;
      if (folder == own || same_split) return true;
      matches.push_back(folder);
    }
    if (matches.size() > 1) {
      refuse("{} names {}, which is both in {} and in {}; write the folder into its paths.",
             tree_.path_of(list_.name), cell, matches[0], matches[1]);
    }
    folder_ = matches.empty() ? own : matches[0];
    return !matches.empty();
  }

  /// The file's name, and its location if it exists.
  std::pair<std::string, std::optional<Location>> find(std::string_view cell) const {
    std::string written(cell);
    if (auto found = look_up(written)) return {name_for(written), found};
    std::ranges::replace(written, '\\', '/');
    for (const std::string_view extension :
         {"", ".jpg", ".png", ".jpeg", ".JPEG", ".JPG", ".PNG", ".tif", ".tiff", ".bmp", ".webp"}) {
      const std::string whole = written + std::string(extension);
      if (auto found = look_up(whole)) return {name_for(whole), found};
      if (has_image_extension(written)) break;
    }
    return {name_for(written), std::nullopt};
  }

  std::optional<Split> split() const { return split_; }

 private:
  std::string name_for(const std::string& path) const {
    const bool plain = path.find("./") == std::string::npos && path.find("//") == std::string::npos;
    if (plain && !path.starts_with('/')) return folder_ + path;
    return (fs::path(folder_) / path).lexically_normal();
  }

  std::optional<Location> look_up(const std::string& path) const {
    if (on_disk_) return tree_.storage()->look_up(name_for(path));
    const File* file = tree_.find(name_for(path));
    return file == nullptr ? std::nullopt : std::optional(file->location);
  }

  /// The list's own folder, those in it, and the one above.
  const std::vector<std::string>& candidates() {
    if (!candidates_.empty()) return candidates_;
    const std::string own(folder_of(list_.name));
    std::set<std::string> folders;
    if (on_disk_) {
      std::error_code error;
      for (fs::directory_iterator at(tree_.path_of(own + "."), error), end; at != end;
           at.increment(error)) {
        const std::string name = at->path().filename();
        if (at->is_directory(error) && !is_clutter(name, true)) folders.insert(own + name + '/');
      }
    }
    for (const File& file : tree_.files()) {
      const size_t slash = file.name.find('/', own.size());
      if (slash != std::string::npos && file.name.starts_with(own)) {
        folders.insert(file.name.substr(0, slash + 1));
      }
    }
    candidates_ = {own};
    candidates_.insert(candidates_.end(), folders.begin(), folders.end());
    candidates_.push_back(own + "../");
    return candidates_;
  }

  const Tree& tree_;
  const File& list_;
  bool on_disk_;
  std::string folder_;
  std::optional<Split> split_ = split_mentioned(file_name(list_.name));
  std::vector<std::string> candidates_;
};

struct Columns {
  size_t first_row = 0;
  size_t path = 0;
  std::optional<size_t> label;
  std::optional<size_t> split;
  Fields header;
};

/// "Class name" and "class_name" are both "classname".
std::string heading_key(std::string_view heading) {
  std::string key = lower_case(heading);
  std::erase_if(key, [](char letter) { return letter < 'a' || letter > 'z'; });
  return key;
}

std::optional<size_t> column_called(const Fields& header,
                                    std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const auto found = std::ranges::find(header, key, heading_key);
    if (found != header.end()) return found - header.begin();
  }
  return std::nullopt;
}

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
    const bool possible = has_extension ? has_image_extension(row.fields[column])
                                        : !unnamed && column != label_column(above);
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

std::vector<Row> rows_of(const Tree& tree, const File& list) {
  const std::string path = tree.path_of(list.name);
  std::vector<Row> rows;
  read_table(as_text(tree.open(list).bytes), path, [&](const Fields& fields, size_t line) {
    if (rows.size() == max_files) {
      refuse("{} has over {} rows, which is the limit; use a part of it.", path, max_files);
    }
    if (std::ranges::any_of(fields, [](const auto& field) { return valid_utf8(field) != field; })) {
      refuse("Line {} of {} is not UTF-8 text; save it as CSV UTF-8.", line, path);
    }
    rows.push_back({fields, line});
  });
  return rows;
}

void read_list(const Tree& tree, const File& list, bool on_disk, bool alone, Catalogue& catalogue) {
  const std::string path = tree.path_of(list.name);
  const std::vector<Row> rows = rows_of(tree, list);
  Finder finder(tree, list, on_disk);
  std::optional<Columns> columns = find_start(rows, finder);
  if (!columns) {
    refuse("{} names no image that exists; give a path, relative to the list, and a label a row.",
           path);
  }
  choose_columns(rows, path, *columns);
  if (!columns->label) {
    if (alone) refuse("{} has no labels; add a column of them.", path);
    return catalogue.note("{} has no labels, and is left out.", path);
  }

  const auto body = std::span(rows).subspan(columns->first_row);
  std::vector<std::pair<std::string, std::optional<Location>>> found(body.size());
  for_each_in_runs(tree.pool(), body.size(),
                   [&](size_t i) { found[i] = finder.find(body[i].at(columns->path)); });
  for (size_t i = 0; i < body.size(); ++i) {
    const auto& [name, location] = found[i];
    const Row& row = body[i];
    if (!location && (row.fields == columns->header || row.fields[0].starts_with('#'))) continue;
    if (!location && !has_image_extension(name) &&
        (row.at(columns->path).empty() || row.at(*columns->label).empty() ||
         row.at(0) == "Total")) {
      catalogue.dataset.skipped.push_back({fmt::format("{}:{}", path, row.line), "names no image"});
    } else if (row.at(*columns->label).empty()) {
      catalogue.dataset.skipped.push_back({tree.path_of(name), "has no label"});
      ++catalogue.stray_images;
    } else if (const Split split = split_of(row, *columns, finder, path); split != Split::unused) {
      const bool known = location && !on_disk;
      catalogue.add(
          {name, known ? *location : tree.storage()->add_file(name, location.value_or(Location{}))},
          row.at(*columns->label), split);
    }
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

void read_lists(const Tree& tree, const std::vector<File>& lists, bool on_disk,
                Catalogue& catalogue) {
  catalogue.dataset.layout = lists.size() == 1 ? "a list" : "lists";
  for (const File& list : lists) read_list(tree, list, on_disk, lists.size() == 1, catalogue);
  std::ranges::stable_sort(catalogue.dataset.items, {}, &Item::name);
  note_similar_classes(catalogue);
}

}  // namespace rectifier::data
