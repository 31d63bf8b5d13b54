#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/numbers.h"
#include "base/random.h"

// Kernels that treat each element of a parameter alone.
namespace rectifier::backend::cuda {
namespace {

/// Calls `work(index)` for each index below `count`.
template <class Work>
struct ForEach {
  int64_t count;
  Work work;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    block.each([&](int thread) {
      if (block.item(thread) < count) work(block.item(thread));
    });
  }
};

template <class Work>
void for_each(const Queue& queue, int64_t count, const Work& work) {
  launch(queue, grid_for_items(count), ForEach<Work>{count, work});
}

template <class T>
struct GatherOne {
  const float* source;
  const int32_t* table;
  T* output;

  RECTIFIER_INLINE void operator()(int64_t i) const {
    store_one(output + i, table[i] < 0 ? 0 : source[table[i]]);
  }
};

struct WidenOne {
  const Bf16* from;
  float* to;

  RECTIFIER_INLINE void operator()(int64_t i) const { to[i] = load_one(from + i); }
};

template <class T>
struct NoiseOne {
  uint64_t seed;
  T* to;

  RECTIFIER_INLINE void operator()(int64_t i) const {
    const uint32_t bits = random_block(seed, Purpose::synthetic, i, 0, 0).word[0];
    store_one(to + i, static_cast<float>(bits) * 0x1p-31F - 1);
  }
};

}  // namespace

Job job_for(const Target& target, const Gather& operation) {
  const int64_t count = target.program.elements(operation.output, 1);
  return with_element(target.program.type(operation.output), [&]<class T>(T) {
    return Job{
        "gather", [=](const Queue& queue, const Frame& frame) {
          for_each(queue, count,
                   GatherOne<T>{frame.at<float>(operation.source),
                                frame.at<int32_t>(operation.table), frame.at<T>(operation.output)});
        }};
  });
}

void widen(const Queue& queue, const void* from, float* to, int64_t count) {
  for_each(queue, count, WidenOne{static_cast<const Bf16*>(from), to});
}

void fill_with_noise(const Queue& queue, void* to, ElementType type, int64_t count, uint64_t seed) {
  with_element(type,
               [&]<class T>(T) { for_each(queue, count, NoiseOne<T>{seed, static_cast<T*>(to)}); });
}

}  // namespace rectifier::backend::cuda
