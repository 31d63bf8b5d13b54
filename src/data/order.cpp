#include "data/order.h"

namespace rectifier::data {
namespace {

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

bool is_dealt(const Epoch& epoch, size_t images) {
  return epoch.in_lanes && !epoch.balanced && images / epoch.batch_size >= least_dealt_batches;
}

std::vector<uint32_t> epoch_order(const Dataset& dataset, const std::vector<uint32_t>& training,
                                  const Epoch& epoch) {
  RandomStream random(epoch.seed, Purpose::order, epoch.number);
  std::vector<uint32_t> order = training;
  shuffle(order, random);
  if (epoch.balanced) return balanced(dataset, order, random);
  return is_dealt(epoch, order.size()) ? deal(dataset, order, epoch.batch_size) : order;
}

}  // namespace rectifier::data
