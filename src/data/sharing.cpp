#include "data/sharing.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "data/order.h"
#include "data/storage.h"

namespace rectifier::data {
namespace {

constexpr uint64_t most_compared_bytes = uint64_t{256} << 20;

bool are_the_same_files(const Dataset& dataset, const cluster::Ranks& ranks) {
  uint64_t stamps = 0;
  for (const Item& item : dataset.items) stamps = hash_numbers({stamps, item.location.stamp});
  return std::ranges::count(ranks.each(stamps), stamps) == ranks.count();
}

std::string content_lines(const Dataset& dataset, ThreadPool& pool) {
  uint64_t bytes = 1;
  for (const Item& item : dataset.items) bytes += item.location.size;
  const size_t stride = divide_up(bytes, most_compared_bytes);
  std::vector<std::string> lines(divide_up(dataset.items.size(), stride));
  pool.parallel_for(std::ssize(lines), [&](int64_t index, int /*worker*/) {
    const Item& item = dataset.items[index * stride];
    try {
      std::vector<uint8_t> buffer;
      lines[index] = fmt::format("{} with the hash {:016x}\n", item.name,
                                 hash_bytes(dataset.storage->read(item.location, buffer)));
    } catch (const Unreadable& error) {
      lines[index] = fmt::format("{}, which {}\n", item.name, error.what());
    }
  });
  std::string text;
  for (const std::string& line : lines) text += line;
  return text;
}

}  // namespace

std::vector<int> lanes_of(size_t count, int lanes) {
  std::vector<int> run(lanes);
  std::iota(run.begin(), run.end(), 0);
  RandomStream random(0, Purpose::order, 0, 1);
  std::vector<int> all;
  all.reserve(count + lanes);
  while (all.size() < count) {
    shuffle(run, random);
    all.insert(all.end(), run.begin(), run.end());
  }
  all.resize(count);
  return all;
}

std::vector<uint32_t> deal(const Dataset& dataset, const std::vector<uint32_t>& order, int lanes) {
  const std::vector<int> lane_of = lanes_of(dataset.items.size(), lanes);
  std::vector<size_t> next(lanes);
  std::iota(next.begin(), next.end(), 0);
  std::vector<uint32_t> dealt(order.size());
  std::vector<uint32_t> left_over;
  for (const uint32_t item : order) {
    size_t& position = next[lane_of[item]];
    if (position < dealt.size()) {
      dealt[std::exchange(position, position + lanes)] = item;
    } else {
      left_over.push_back(item);
    }
  }
  std::ranges::stable_sort(left_over, {}, [&](uint32_t item) { return lane_of[item]; });
  auto filler = left_over.begin();
  for (size_t position : next) {
    for (; position < dealt.size(); position += lanes) dealt[position] = *filler++;
  }
  return dealt;
}

void require_same_images(const Dataset& dataset, const cluster::Ranks& ranks, ThreadPool& pool) {
  if (ranks.count() == 1) return;
  constexpr std::array sides{"", " for validation", " for testing", " unused"};
  std::string lines;
  for (const Item& item : dataset.items) {
    fmt::format_to(std::back_inserter(lines), "{}{}{}{}, of {} bytes\n", item.name,
                   item.label < 0 ? "" : " as ", item.label < 0 ? "" : dataset.classes[item.label],
                   sides.at(static_cast<size_t>(item.split)), item.location.size);
  }
  ranks.require_same("images", lines);
  if (!are_the_same_files(dataset, ranks)) {
    ranks.require_same("images", content_lines(dataset, pool));
  }
}

}  // namespace rectifier::data
