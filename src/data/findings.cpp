#include "data/findings.h"

#include <algorithm>

#include "data/file_names.h"
#include "data/split.h"

namespace rectifier::data {
namespace {

std::string described(const Skipped& file) { return file.path + ' ' + file.reason; }

std::vector<ClassCount> count_classes(const Dataset& dataset) {
  std::vector<ClassCount> counts(dataset.classes.size());
  for (const Item& item : dataset.items) {
    ClassCount& count = counts[item.label];
    count.train += item.split == Split::train ? 1 : 0;
    count.validation += item.split == Split::validation ? 1 : 0;
    count.test += item.split == Split::test ? 1 : 0;
  }
  return counts;
}

std::vector<Duplicate> find_duplicates(const Dataset& dataset, const std::vector<Record>& records) {
  std::vector<uint32_t> items = by_picture(records);
  std::erase_if(items, [&](uint32_t item) { return dataset.items[item].split == Split::unused; });
  std::vector<Duplicate> duplicates;
  for (size_t first = 0, end = 0; first < items.size(); first = end) {
    Duplicate duplicate;
    for (end = first + 1;
         end < items.size() && records[items[end]].picture == records[items[first]].picture;
         ++end) {
      const Item& one = dataset.items[items[first]];
      const Item& other = dataset.items[items[end]];
      duplicate.across_splits |= one.split != other.split;
      duplicate.across_labels |= one.label != other.label;
    }
    if (!duplicate.across_splits && !duplicate.across_labels) continue;
    for (size_t i = first; i < end; ++i) duplicate.paths.push_back(dataset.path_of(items[i]));
    duplicates.push_back(std::move(duplicate));
  }
  std::ranges::sort(duplicates, {}, &Duplicate::paths);
  return duplicates;
}

void note_duplicates(bool Duplicate::* kind, std::string_view where, Findings& findings) {
  const auto first = std::ranges::find_if(findings.duplicates, kind);
  if (first == findings.duplicates.end()) return;
  findings.notes.push_back(
      fmt::format("Found {} {}, such as {} and {}.",
                  counted(std::ranges::count_if(findings.duplicates, kind), "duplicate picture"),
                  where, first->paths.front(), first->paths.back()));
}

}  // namespace

void drop_unreadable(Dataset& dataset, const Store& store, bool strict, Findings& findings) {
  size_t read = 0;
  size_t lost = 0;
  std::vector<size_t> example_of_class(dataset.classes.size(), SIZE_MAX);
  for (size_t i = 0; i < dataset.items.size(); ++i) {
    Item& item = dataset.items[i];
    const Record& record = store.records()[i];
    if (!record.was_read()) continue;
    const size_t counts = item.split == Split::train || item.split == Split::validation ? 1 : 0;
    read += counts;
    if (record.usable()) continue;
    lost += counts;
    if (item.split == Split::train) example_of_class[item.label] = findings.skipped.size();
    findings.skipped.push_back({dataset.path_of(i), store.reason(i)});
    item.split = Split::unused;
  }
  findings.skipped.insert(findings.skipped.end(), dataset.skipped.begin(), dataset.skipped.end());
  if (findings.skipped.empty()) return;

  const std::string first = described(findings.skipped[0]);
  const size_t more = findings.skipped.size() - 1;
  findings.notes.push_back(fmt::format("Skipped {}: {}{}.", counted(more + 1, "file"), first,
                                       more > 0 ? ", and others" : ""));
  const std::vector<ClassCount> counts = count_classes(dataset);
  for (size_t label = 0; label < counts.size() && findings.obstacle.empty(); ++label) {
    if (counts[label].train > 0 || example_of_class[label] == SIZE_MAX) continue;
    findings.obstacle = fmt::format(
        "No training image of the class '{}' can be read ({}); replace them or remove the class.",
        dataset.classes[label], described(findings.skipped[example_of_class[label]]));
  }
  if (findings.obstacle.empty() && lost * 10 > read) {
    findings.obstacle = fmt::format(
        "{} of {} images cannot be read, which is over a tenth ({}); replace or remove them.", lost,
        read, first);
  }
  if (findings.obstacle.empty() && strict) {
    findings.obstacle = fmt::format("{}; replace or remove it{}, or leave out --strict.", first,
                                    more > 0 ? fmt::format(" and {} more", more) : "");
  }
}

void survey(const Dataset& dataset, const Store& store, Findings& findings) {
  findings.counts = count_classes(dataset);
  const auto [smallest, largest] =
      std::ranges::minmax_element(findings.counts, {}, &ClassCount::train);
  findings.imbalance = static_cast<double>(largest->train) /
                       static_cast<double>(std::max<int64_t>(smallest->train, 1));
  if (smallest->train == 0 && findings.obstacle.empty()) {
    findings.obstacle =
        fmt::format("The split leaves the class '{}' no training image; give it one.",
                    dataset.classes[smallest - findings.counts.begin()]);
  }
  const auto unscored = std::ranges::find(findings.counts, 0, &ClassCount::validation);
  if (unscored != findings.counts.end()) {
    findings.notes.push_back(fmt::format(
        "Validation lacks {}, such as '{}'.",
        counted(std::ranges::count(findings.counts, 0, &ClassCount::validation), "class"),
        dataset.classes[unscored - findings.counts.begin()]));
  }
  findings.duplicates = find_duplicates(dataset, store.records());
  note_duplicates(&Duplicate::across_splits, "in more than one split", findings);
  note_duplicates(&Duplicate::across_labels, "under more than one label", findings);
}

}  // namespace rectifier::data
