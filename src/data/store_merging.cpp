// Joins what each rank found in its share of the images.
#include <cstring>

#include "data/store.h"

namespace rectifier::data {

void Store::merge(const cluster::Ranks& ranks) {
  struct Found {
    size_t item;
    Record record;
  };
  std::vector<Found> own;
  std::string own_reasons;
  for (size_t item = 0; item < records_.size(); ++item) {
    if (!records_[item].was_read()) continue;
    own.push_back({item, records_[item]});
    if (!records_[item].usable()) own_reasons += reason(item) + '\0';
  }
  std::string all_reasons;
  for (const std::string& reasons : ranks.all_gather(own_reasons)) all_reasons += reasons;

  foreign_.assign(records_.size(), false);
  const char* next_reason = all_reasons.c_str();
  for (auto [item, record] : ranks.join<Found>(own)) {
    const char* its_reason = next_reason;
    if (!record.usable()) next_reason += std::strlen(next_reason) + 1;
    if (records_[item].was_read()) continue;
    record.part = -1;
    record.offset = reasons_.size();
    if (!record.usable()) reasons_.emplace_back(its_reason);
    records_[item] = record;
    foreign_[item] = true;
  }
}

}  // namespace rectifier::data
