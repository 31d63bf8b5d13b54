#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "backend/backend.h"

struct CUstream_st;

namespace rectifier::backend::cuda {

/// The parts of a Batch that kernels need. A captured graph cannot change its arguments, so kernels
/// read these from the device's memory.
struct alignas(16) Step {
  int64_t number = 0;
  int images = 0;
  int whole_size = 0;
  float rate = 0;
  bool first = true;
};

inline Step step_of(const Batch& batch) {
  return {batch.step, batch.size(), batch.whole_size, batch.rate, batch.first};
}

/// Where work goes, and where it finds the batch.
struct Queue {
  CUstream_st* stream = nullptr;
  const Step* step = nullptr;
  const Sample* samples = nullptr;  ///< Step::images of them, with `pixels` on the device
  /// True if a kernel may be launched while the one before it ends (Hopper and newer).
  bool launches_early = false;
};

/// The GPU work for one or more operations in a row.
///
/// A job always computes Program::batch images, so that one graph serves every batch. The images
/// that a short batch lacks enter as zeros and get no gradient from the loss.
struct Job {
  std::string name;
  std::function<void(const Queue&, const Frame&)> enqueue;
  size_t scratch_bytes = 0;
  size_t operation_count = 1;
  bool overlaps = false;  ///< no later job of the program reads what it writes
  bool reads_pixels = false;
};

/// What a job is made for.
struct Target {
  const Program& program;
  int processors = 1;  ///< the GPU's multiprocessors
};

/// True if each group's channels are whole 16-byte vectors of bf16, on both sides.
inline bool has_whole_vectors(const Product& product) {
  return product.input.channels / product.groups % 8 == 0 &&
         product.output.channels / product.groups % 8 == 0;
}

/// Operation number `index`, if there is one and it has that type.
template <class Kind>
const Kind* operation_at(std::span<const Operation> operations, size_t index) {
  return index < operations.size() ? std::get_if<Kind>(&operations[index]) : nullptr;
}

}  // namespace rectifier::backend::cuda
