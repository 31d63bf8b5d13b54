#include "backend/cuda/feed.h"

#include <cstring>
#include <memory>

namespace rectifier::backend::cuda {
namespace {

/// Pictures are kept only while this much stays free, for validation's plan and the libraries.
constexpr size_t reserve = size_t{2} << 30;

void copy_to_device(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream), "take a batch");
}

}  // namespace

Feed::Feed(DeviceMemory& memory, ThreadPool& pool, cudaStream_t work)
    : memory_(memory), pool_(pool), work_(work), store_([&memory](size_t bytes) {
        return DeviceMemory::free_bytes() > bytes + reserve ? memory.try_allocate(bytes) : nullptr;
      }) {}

void Feed::expect_images(int64_t count, size_t bytes) {
  check(cudaStreamSynchronize(work_), "finish a step");
  store_.expect(count, bytes);
}

void Feed::send(const Batch& batch, bool with_pixels, std::byte* header, FunctionRef<void()> use) {
  Slot& slot = with_pixels ? slots_.at(sent_++ % slots_.size())
                           : light_slots_.at(lights_sent_++ % light_slots_.size());
  check(cudaEventSynchronize(slot.done.get()), "finish a step");
  const auto shipment = with_pixels ? store_.plan(batch.samples) : ImageStore::Shipment{};
  const size_t used = header_bytes(batch.size());
  const size_t skipped = round_up<size_t>(used, 256);
  make_room(slot, skipped, shipment);

  std::construct_at(reinterpret_cast<Step*>(slot.host.get()), step_of(batch));
  const std::span samples(reinterpret_cast<Sample*>(slot.host.get() + sizeof(Step)), batch.size());
  std::ranges::uninitialized_copy(batch.samples, samples);
  if (with_pixels) ship(slot, slot.host.get() + skipped, shipment, samples);
  copy_to_device(header, slot.host.get(), used, work_);
  use();
  record(slot.done, work_);
}

/// Batches differ a little in size, and growing makes the device wait, so it leaves a margin.
void Feed::make_room(Slot& slot, size_t header, const ImageStore::Shipment& shipment) {
  const size_t roomy = shipment.bytes + shipment.bytes / 4;
  if (slot.host_bytes < header + shipment.bytes) {
    slot.host = allocate_pinned(header + roomy);
    slot.host_bytes = header + roomy;
  }
  if (shipment.passes_through && slot.passing_bytes < shipment.bytes) {
    slot.passing = memory_.allocate(roomy);
    slot.passing_bytes = roomy;
  }
}

/// Sends the shipment's pictures, and points all samples at the device's copies.
void Feed::ship(const Slot& slot, std::byte* gathered, const ImageStore::Shipment& shipment,
                std::span<Sample> samples) {
  if (shipment.bytes > 0) {
    pool_.parallel_for(std::ssize(shipment.pictures), [&](int64_t index, int /*worker*/) {
      const auto [sample, offset] = shipment.pictures[index];
      std::memcpy(gathered + offset, samples[sample].pixels, ImageStore::bytes_of(samples[sample]));
    });
    for (const auto& [offset, bytes, kept_at] : shipment.runs) {
      copy_to_device(kept_at != nullptr ? kept_at : slot.passing.get() + offset, gathered + offset,
                     bytes, copies_.get());
    }
    order_after(work_, copies_.get(), copied_);
  }
  for (size_t index = 0; index < samples.size(); ++index) {
    samples[index].pixels = reinterpret_cast<const uint8_t*>(shipment.kept_at[index]);
  }
  for (const auto& [sample, offset] : shipment.pictures) {
    if (samples[sample].pixels != nullptr) continue;
    samples[sample].pixels = reinterpret_cast<const uint8_t*>(slot.passing.get() + offset);
  }
}

}  // namespace rectifier::backend::cuda
