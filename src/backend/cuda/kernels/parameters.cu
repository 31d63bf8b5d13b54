#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/update_rule.h"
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

struct AccumulateOne {
  const Step* step;
  const float* gradient;
  float* sum;

  RECTIFIER_INLINE void operator()(int64_t i) const {
    sum[i] = step->first ? gradient[i] : sum[i] + gradient[i];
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

/// Updates several tensors in one launch. Each takes a whole number of blocks.
struct UpdateKernel {
  static constexpr int most_tensors = 48;  // keeps the arguments within 4 KB
  static constexpr int per_thread = 4;
  static constexpr int64_t per_block = int64_t{per_thread} * block_threads;

  struct Part {
    UpdateRule rule;
    const float* gradient;
    int64_t elements;
    int64_t first_block;
  };

  const Step* step = nullptr;
  int count = 0;
  Part parts[most_tensors] = {};

  RECTIFIER_INLINE void operator()(const Block& block) const {
    int found = 0;
    while (found + 1 < count && parts[found + 1].first_block <= block.x) ++found;
    const Part& part = parts[found];
    block.each([&](int thread) {
      const int64_t first = (block.x - part.first_block) * per_block + thread * per_thread;
      if (first + per_thread <= part.elements) return update<per_thread>(part, first);
      for (int64_t index = first; index < part.elements; ++index) update<1>(part, index);
    });
  }

  template <int N>
  RECTIFIER_INLINE void update(const Part& part, int64_t index) const {
    part.rule.apply(index, part.rule.read<N>(index), load<N>(part.gradient + index), step->rate);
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

Job job_for(const Target& target, const Accumulate& operation) {
  const int64_t count = target.program.elements(operation.sum, 1);
  return {"accumulate", [=](const Queue& queue, const Frame& frame) {
            for_each(queue, count,
                     AccumulateOne{queue.step, frame.at<float>(operation.gradient),
                                   frame.at<float>(operation.sum)});
          }};
}

Job update_job(const Target& target, std::span<const Operation> operations) {
  std::vector<Update> updates;
  UpdateKernel sized;
  int64_t blocks = 0;
  while (const auto* update = operation_at<Update>(operations, updates.size())) {
    UpdateKernel::Part& part = sized.parts[sized.count++];
    part.elements = target.program.elements(update->weights, 1);
    part.first_block = blocks;
    blocks += divide_up(part.elements, UpdateKernel::per_block);
    updates.push_back(*update);
    if (sized.count == UpdateKernel::most_tensors) break;
  }
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    UpdateKernel kernel = sized;
    kernel.step = queue.step;
    for (int i = 0; i < kernel.count; ++i) {
      kernel.parts[i].rule = {updates[i], frame};
      kernel.parts[i].gradient = frame.at<float>(updates[i].gradient);
    }
    launch(queue, {blocks}, kernel);
  };
  return {.name = "update",
          .enqueue = enqueue,
          .operation_count = updates.size(),
          .overlaps = updates.size() < operations.size()};
}

void widen(const Queue& queue, const void* from, float* to, int64_t count) {
  for_each(queue, count, WidenOne{static_cast<const Bf16*>(from), to});
}

void fill_with_noise(const Queue& queue, void* to, ElementType type, int64_t count, uint64_t seed) {
  with_element(type,
               [&]<class T>(T) { for_each(queue, count, NoiseOne<T>{seed, static_cast<T*>(to)}); });
}

}  // namespace rectifier::backend::cuda
