#include "backend/cuda/image_store.h"

#include <algorithm>

namespace rectifier::backend::cuda {

void ImageStore::expect(int64_t count, size_t bytes) {
  entries_.assign(count, {});
  blocks_.clear();
  room_ = {};
  still_expected_ = bytes;
  full_ = false;
}

std::byte* ImageStore::make_room(size_t bytes) {
  constexpr size_t least_block = size_t{2} << 20;
  constexpr size_t most_block = size_t{256} << 20;
  if (room_.size() < bytes) {
    const size_t size = std::max(bytes, std::clamp(still_expected_, least_block, most_block));
    auto block = full_ ? nullptr : allocate_(size);
    full_ = !block;
    if (full_) return nullptr;
    room_ = {block.get(), size};
    blocks_.push_back(std::move(block));
  }
  std::byte* address = room_.data();
  room_ = room_.subspan(bytes);
  still_expected_ -= std::min(still_expected_, bytes);
  return address;
}

ImageStore::Shipment ImageStore::plan(std::span<const Sample> samples) {
  Shipment shipment;
  shipment.kept_at.reserve(samples.size());
  for (size_t index = 0; index < samples.size(); ++index) {
    const size_t bytes = bytes_of(samples[index]);
    const int64_t key = samples[index].key;
    Entry passing;
    Entry& entry = key >= 0 && key < std::ssize(entries_) ? entries_[key] : passing;
    const bool present = entry.address != nullptr && entry.bytes == bytes;
    const size_t blocks = blocks_.size();
    if (!present && &entry != &passing) entry = {make_room(bytes), bytes};
    shipment.kept_at.push_back(entry.address);
    if (present) continue;

    const Shipment::Run* last = shipment.runs.empty() ? nullptr : &shipment.runs.back();
    const bool continues =
        last != nullptr && blocks == blocks_.size() &&
        entry.address == (last->kept_at == nullptr ? nullptr : last->kept_at + last->bytes);
    if (!continues) shipment.runs.push_back({shipment.bytes, 0, entry.address});
    shipment.runs.back().bytes += bytes;
    shipment.pictures.push_back({index, shipment.bytes});
    shipment.bytes += bytes;
    shipment.passes_through = shipment.passes_through || entry.address == nullptr;
  }
  return shipment;
}

}  // namespace rectifier::backend::cuda
