#include "data/split_file.h"

#include <algorithm>
#include <numeric>

#include "base/files.h"
#include "data/csv.h"
#include "data/file_names.h"
#include "data/storage.h"
#include "data/store.h"

namespace rectifier::data {
namespace fs = std::filesystem;
namespace {

/// The letter keeps a spreadsheet from reading a number, and names the kind of hash.
std::string hash_text(uint64_t hash) { return fmt::format("x{:016x}", hash); }

bool is_used(Split split) { return split == Split::train || split == Split::validation; }

/// The names, less the folders that all share if `strip` is set, with their indices and sorted.
template <class Things>
std::vector<std::pair<std::string_view, size_t>> sorted_names(const Things& things, bool strip) {
  std::string_view common = strip && !things.empty() ? folder_of(things[0].name) : "";
  for (const auto& thing : things) {
    while (!thing.name.starts_with(common)) common = folder_of(common.substr(0, common.size() - 1));
  }
  std::vector<std::pair<std::string_view, size_t>> names;
  names.reserve(things.size());
  for (const auto& thing : things) {
    names.emplace_back(std::string_view(thing.name).substr(common.size()), names.size());
  }
  if (!std::ranges::is_sorted(names)) std::ranges::sort(names);
  return names;
}

/// Reads a few of `items`, evenly spread, and asks `holds(item, hash of its bytes)` of each.
template <class Holds>
bool holds_for_most(const Dataset& dataset, const std::vector<size_t>& items, Holds holds) {
  const size_t probes = std::min<size_t>(items.size(), 32);
  size_t held = 0;
  std::vector<uint8_t> buffer;
  for (size_t i = 0; i < probes; ++i) {
    const size_t item = items[i * items.size() / probes];
    try {
      const Bytes bytes = dataset.storage->read(dataset.items[item].location, buffer);
      held += holds(item, hash_text(hash_bytes(bytes))) ? 1 : 0;
    } catch (const Unreadable&) {
      continue;
    }
  }
  return 2 * held > probes;
}

/// One kind of difference, and its first case.
struct Difference {
  std::string_view verb;
  size_t count = 0;
  std::string first;

  void add(const std::string& name) {
    if (count++ == 0) first = name;
  }
};

}  // namespace

void write_split_file(const fs::path& path, const Dataset& dataset,
                      const std::vector<Record>& records) {
  AtomicFile file(path);
  std::string text = "path,class,split,hash\n";
  for (size_t i = 0; i < dataset.items.size(); ++i) {
    const Item& item = dataset.items[i];
    fmt::format_to(std::back_inserter(text), "{},{},{},{}\n", csv_field(item.name),
                   csv_field(dataset.classes[item.label]), name_of(item.split),
                   records[i].usable() ? hash_text(records[i].content) : "");
    if (text.size() < 1 << 20) continue;
    file.write(text);
    text.clear();
  }
  file.write(text);
  file.commit();
}

SplitFile::SplitFile(const fs::path& path, const Dataset& dataset) {
  read(path);
  // The same data may have been moved into an archive or a wrapping folder, or out of one.
  const size_t exact = match(dataset, false);
  if (exact < rows_.size() && match(dataset, true) <= exact) match(dataset, false);
}

void SplitFile::read(const fs::path& path) {
  std::vector<std::string> header;
  const auto column = [&](std::string_view name) -> size_t {
    return std::ranges::find(header, name) - header.begin();
  };
  const auto has_header = [&] { return std::max(column("path"), column("split")) < header.size(); };
  read_table(MappedFile(path).text(), path.native(), [&](const auto& fields, size_t line) {
    if (!has_header()) {
      header.resize(fields.size());
      std::ranges::transform(fields, header.begin(), lower_case);
      return;
    }
    const auto cell = [&](std::string_view name) {
      const size_t at = column(name);
      const bool there = at < std::min(fields.size(), header.size());
      return std::string(there ? without_formula_guard(fields[at]) : "");
    };
    const std::string side = cell("split");
    const auto split =
        lower_case(side) == name_of(Split::unused) ? Split::unused : split_named(side);
    if (!split) {
      refuse("Line {} of {} has the split '{}'; write train, validation, test or unused.", line,
             path.string(), side);
    }
    rows_.push_back({cell("path"), cell("class"), cell("hash"), *split});
  });
  if (!has_header()) {
    refuse("{} lacks the columns 'path' and 'split'; give --split a run's split.csv.",
           path.string());
  }
}

size_t SplitFile::match(const Dataset& dataset, bool from_common_folder) {
  row_of_.assign(dataset.items.size(), -1);
  for (Row& row : rows_) row.item = -1;
  const auto rows = sorted_names(rows_, from_common_folder);
  auto row = rows.begin();
  for (const auto& [name, item] : sorted_names(dataset.items, from_common_folder)) {
    while (row != rows.end() && row->first < name) ++row;
    if (row == rows.end() || row->first != name) continue;
    rows_[row->second].item = static_cast<int64_t>(item);
    row_of_[item] = static_cast<int64_t>((row++)->second);
  }
  return listed_items();
}

size_t SplitFile::listed_items() const { return row_of_.size() - std::ranges::count(row_of_, -1); }

bool SplitFile::lists_any(Split split) const {
  return std::ranges::any_of(rows_,
                             [&](const Row& row) { return row.item >= 0 && row.split == split; });
}

size_t SplitFile::missing_rows() const {
  return std::ranges::count_if(rows_,
                               [](const Row& row) { return row.item < 0 && is_used(row.split); });
}

void SplitFile::apply(Dataset& dataset) const {
  for (const Row& row : rows_) {
    if (row.item >= 0) dataset.items[row.item].split = row.split;
  }
}

void SplitFile::require_same_data(const Dataset& dataset,
                                  const std::vector<Record>& records) const {
  Difference added{"added"};
  Difference removed{"removed"};
  Difference changed{"changed"};
  Difference relabelled{"relabelled"};
  for (size_t item = 0; item < records.size(); ++item) {
    if (records[item].usable() && !lists(item)) added.add(dataset.items[item].name);
  }
  for (const Row& row : rows_) {
    if (row.item < 0) {
      if (is_used(row.split)) removed.add(row.name);
      continue;
    }
    const Record& record = records[row.item];
    if (record.was_read() && row.hash != (record.usable() ? hash_text(record.content) : "")) {
      changed.add(row.name);
    } else if (is_used(row.split) &&
               row.class_name != dataset.classes[dataset.items[row.item].label]) {
      relabelled.add(row.name);
    }
  }
  std::string summary;
  for (const Difference& kind : {added, removed, changed, relabelled}) {
    if (kind.count == 0) continue;
    summary +=
        fmt::format("{}{} {} ({}{})", summary.empty() ? "" : ", ", counted(kind.count, "image"),
                    kind.verb, kind.count > 1 ? "such as " : "", kind.first);
  }
  if (summary.empty()) return;
  refuse("The data in {} have changed since the run began: {}; undo that, or start a new run.",
         dataset.path.string(), summary);
}

bool SplitFile::describes(const Dataset& dataset) const {
  std::vector<size_t> trained;
  for (const Row& row : rows_) {
    if (row.item >= 0 && row.split == Split::train) trained.push_back(row.item);
  }
  return holds_for_most(dataset, trained, [&](size_t item, const std::string& hash) {
    return rows_[row_of_[item]].hash == hash;
  });
}

bool SplitFile::trained_on(const Dataset& dataset) const {
  std::vector<size_t> items(dataset.items.size());
  std::iota(items.begin(), items.end(), 0);
  return holds_for_most(dataset, items, [&](size_t /*item*/, const std::string& hash) {
    return std::ranges::any_of(
        rows_, [&](const Row& row) { return row.split == Split::train && row.hash == hash; });
  });
}

bool take_run_split(Dataset& dataset, const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const SplitFile file(path, dataset);
  if (!file.lists_any(Split::validation) || !file.describes(dataset)) return false;
  for (Item& item : dataset.items) item.split = Split::unused;
  file.apply(dataset);
  return true;
}

bool run_trained_on(const Dataset& dataset, const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && SplitFile(path, dataset).trained_on(dataset);
}

}  // namespace rectifier::data
