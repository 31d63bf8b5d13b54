#pragma once

#include <array>
#include <memory>

#include "backend/cuda/image_store.h"
#include "backend/cuda/job.h"
#include "backend/cuda/runtime.h"
#include "base/thread_pool.h"

namespace rectifier::backend::cuda {

/// Brings batches to the device. Pictures that are not there yet go through pinned memory on a
/// stream of their own, so they travel while earlier steps run.
class Feed {
 public:
  Feed(DeviceMemory& memory, ThreadPool& pool, cudaStream_t work);

  void expect_images(int64_t count, size_t bytes);

  /// The device's memory for a Step followed by the samples.
  static size_t header_bytes(int images) { return sizeof(Step) + sizeof(Sample) * images; }

  /// Queues the batch's Step and samples into `header`, and then calls `use`, which queues the work
  /// that reads them. It waits only if the device is several batches behind.
  void send(const Batch& batch, bool with_pixels, std::byte* header, FunctionRef<void()> use);

 private:
  /// What one batch in flight holds.
  struct Slot {
    Pinned host;  ///< the header, then the pictures
    size_t host_bytes = 0;
    std::shared_ptr<std::byte> passing;
    size_t passing_bytes = 0;
    Event done = make_event();
  };

  void make_room(Slot& slot, size_t header, const ImageStore::Shipment& shipment);
  void ship(const Slot& slot, std::byte* gathered, const ImageStore::Shipment& shipment,
            std::span<Sample> samples);

  DeviceMemory& memory_;
  ThreadPool& pool_;
  cudaStream_t work_;
  Stream copies_ = make_stream(Priority::high);
  Event copied_ = make_event();
  ImageStore store_;
  std::array<Slot, 3> slots_;
  size_t sent_ = 0;
  /// For graphs that read no pictures, of which a step among ranks has a dozen.
  std::array<Slot, 32> light_slots_;
  size_t lights_sent_ = 0;
};

}  // namespace rectifier::backend::cuda
