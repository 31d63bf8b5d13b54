#include "data/split.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <regex>
#include <span>

#include "data/file_names.h"

namespace rectifier::data {
namespace {

/// Sorts `items` by a key, and then by themselves.
template <class Key>
void sort_by(std::vector<uint32_t>& items, Key key) {
  std::vector<std::pair<uint64_t, uint32_t>> keyed;
  keyed.reserve(items.size());
  for (const uint32_t item : items) keyed.emplace_back(key(item), item);
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, items.begin(), &std::pair<uint64_t, uint32_t>::second);
}

/// Sets of items that must stay on one side. Each has its members' lowest hash.
class Units {
 public:
  explicit Units(std::vector<uint64_t> hashes)
      : hashes_(std::move(hashes)), parents_(hashes_.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  /// Joins the items that have the same key, unless that is 0.
  template <class Key>
  void join(std::vector<uint32_t> items, Key key) {
    sort_by(items, key);
    for (size_t i = 1; i < items.size(); ++i) {
      if (key(items[i]) == 0 || key(items[i]) != key(items[i - 1])) continue;
      uint32_t low = root(items[i - 1]);
      uint32_t high = root(items[i]);
      if (hashes_[high] < hashes_[low]) std::swap(low, high);
      parents_[high] = low;
    }
  }

  uint64_t hash(uint32_t item) { return hashes_[root(item)]; }

 private:
  uint32_t root(uint32_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }

  std::vector<uint64_t> hashes_;
  std::vector<uint32_t> parents_;
};

using Unit = std::span<const uint32_t>;

/// Moves units between the sides, and counts each class's images on both.
class Sides {
 public:
  Sides(Dataset& dataset, const std::vector<uint32_t>& items)
      : items_(dataset.items), training_(dataset.classes.size()) {
    for (const uint32_t item : items) ++training_[items_[item].label];
    totals_ = training_;
  }

  void move(Unit unit, Split side) {
    for (const uint32_t item : unit) {
      items_[item].split = side;
      training_[items_[item].label] += side == Split::train ? 1 : -1;
    }
  }

  bool is_held_out(Unit unit) const { return items_[unit[0]].split == Split::validation; }

  bool lacks_training(Unit unit) const {
    return std::ranges::any_of(unit,
                               [&](uint32_t item) { return training_[items_[item].label] == 0; });
  }

  bool lacks_validation(Unit unit, double share) const {
    return std::ranges::any_of(unit, [&](uint32_t item) {
      const int label = items_[item].label;
      const auto wanted = static_cast<int64_t>(static_cast<double>(totals_[label]) * share / 2);
      return totals_[label] - training_[label] < std::max<int64_t>(wanted, 1);
    });
  }

 private:
  std::vector<Item>& items_;
  std::vector<int64_t> training_;
  std::vector<int64_t> totals_;
};

}  // namespace

std::vector<uint32_t> by_picture(const std::vector<Record>& records) {
  std::vector<uint32_t> items;
  for (size_t item = 0; item < records.size(); ++item) {
    if (records[item].usable()) items.push_back(item);
  }
  sort_by(items, [&](uint32_t item) { return records[item].picture; });
  return items;
}

std::vector<uint64_t> find_groups(Dataset& dataset, const std::string& pattern) {
  if (pattern.empty()) return {};
  std::vector<uint64_t> groups;
  groups.reserve(dataset.items.size());
  try {
    const std::regex expression(pattern);
    std::smatch match;
    for (const Item& item : dataset.items) {
      const bool found = std::regex_search(item.name, match, expression);
      const std::string text = found ? match.str(match.size() > 1 ? 1 : 0) : "";
      groups.push_back(text.empty() ? 0 : hash_bytes(bytes_of(text)));
    }
  } catch (const std::regex_error&) {
    refuse("--group '{}' is not a regular expression; write one such as 'patient[0-9]+'.", pattern);
  }
  const size_t alone = std::ranges::count(groups, 0);
  if (alone == groups.size()) {
    refuse(
        "--group '{}' matches no image; write a regular expression for part of a name such as {}.",
        pattern, dataset.items[0].name);
  }
  if (alone > 0) {
    dataset.notes.push_back(fmt::format(
        "--group does not match {}, such as {}; each stands alone.", counted(alone, "image"),
        dataset.items[std::ranges::find(groups, 0) - groups.begin()].name));
  }
  return groups;
}

void hold_out(Dataset& dataset, const std::vector<Record>& records,
              const std::vector<uint64_t>& groups, double share) {
  const auto group_of = [&](uint32_t item) { return groups.empty() ? 0 : groups[item]; };
  std::vector<uint32_t> items;
  std::vector<uint64_t> hashes(records.size());
  for (uint32_t item = 0; item < records.size(); ++item) {
    if (dataset.items[item].split == Split::train) items.push_back(item);
    hashes[item] = group_of(item) != 0 ? group_of(item) : records[item].content;
  }
  Units joined(std::move(hashes));
  joined.join(items, [&](uint32_t item) { return records[item].picture; });
  if (!groups.empty()) joined.join(items, group_of);
  sort_by(items, [&](uint32_t item) { return joined.hash(item); });

  Sides sides(dataset, items);
  std::vector<Unit> units;
  for (size_t first = 0, end = 0; first < items.size(); first = end) {
    const uint64_t hash = joined.hash(items[first]);
    while (end < items.size() && joined.hash(items[end]) == hash) ++end;
    units.emplace_back(&items[first], end - first);
    if (static_cast<double>(hash) < share * 0x1p64) sides.move(units.back(), Split::validation);
  }
  // Both corrections take the units nearest the threshold first.
  for (const Unit unit : std::views::reverse(units)) {
    if (sides.is_held_out(unit) && sides.lacks_training(unit)) sides.move(unit, Split::train);
  }
  for (const Unit unit : units) {
    if (sides.is_held_out(unit) || !sides.lacks_validation(unit, share)) continue;
    sides.move(unit, Split::validation);
    if (sides.lacks_training(unit)) sides.move(unit, Split::train);
  }
}

}  // namespace rectifier::data
