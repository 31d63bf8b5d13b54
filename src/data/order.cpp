#include "data/order.h"

#include <utility>

#include "base/random.h"

namespace rectifier::data {
namespace {

/// std::shuffle differs between standard libraries.
template <class T>
void shuffle(std::vector<T>& things, RandomStream& random) {
  for (size_t left = things.size(); left > 1; --left) {
    std::swap(things[left - 1], things[random.below(left)]);
  }
}

/// As many items, but equally many of each class. A small class's images repeat evenly.
std::vector<uint32_t> balanced(const Dataset& dataset, const std::vector<uint32_t>& items,
                               RandomStream& random) {
  std::vector<std::vector<uint32_t>> classes(dataset.classes.size());
  for (const uint32_t item : items) classes[dataset.items[item].label].push_back(item);
  shuffle(classes, random);
  std::vector<uint32_t> drawn(items.size());
  for (size_t i = 0; i < drawn.size(); ++i) {
    const std::vector<uint32_t>& members = classes[i % classes.size()];
    drawn[i] = members[i / classes.size() % members.size()];
  }
  shuffle(drawn, random);
  return drawn;
}

}  // namespace

std::vector<uint32_t> epoch_order(const Dataset& dataset, const std::vector<uint32_t>& training,
                                  const Epoch& epoch) {
  RandomStream random(epoch.seed, Purpose::order, epoch.number);
  std::vector<uint32_t> order = training;
  shuffle(order, random);
  return epoch.balanced ? balanced(dataset, order, random) : order;
}

}  // namespace rectifier::data
