#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/sample.h"
#include "base/thread_pool.h"
#include "data/dataset.h"
#include "data/view.h"

namespace rectifier::data {

struct Batch {
  /// The mean image is taken to have the frame's size; with a 1 x 1 mean, a back end ignores the
  /// samples' place in it.
  std::vector<Sample> samples;
  /// For each sample, its index in Dataset::items.
  std::vector<uint32_t> items;
};

class Schedule;

/// Hands out one pass of batches, and decodes ahead on the pool whatever is not cached. The pool
/// and the data must outlive it.
class Loader {
 public:
  Loader(std::unique_ptr<Schedule> schedule, int batch_size, ThreadPool& pool);
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  /// The next batch, or null at the end. It and its pixels last until the next call.
  const Batch* next();

 private:
  class Queue;
  std::unique_ptr<Queue> queue_;
};

}  // namespace rectifier::data
