#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/numbers.h"
#include "base/random.h"

// Kernels that treat each element of a tensor alone.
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

/// The parts travel as a kernel's arguments, which hold about 4 kB.
template <class T>
struct AssembleOne {
  static constexpr int most_parts = 96;

  int64_t pixels;
  Patch to;
  bool adds;  ///< to what an earlier launch left
  int count;
  Patch parts[most_parts];

  RECTIFIER_INLINE void operator()(int64_t i) const {
    const int64_t row = i / to.channels.size();
    const auto image = static_cast<int>(to.images.begin + row / pixels);
    const auto channel = static_cast<int>(to.channels.begin + i % to.channels.size());
    const auto in = [&](const Patch& patch) {
      const int64_t own_row = row + (to.images.begin - patch.images.begin) * pixels;
      return static_cast<T*>(patch.first) + own_row * patch.stride + channel - patch.channels.begin;
    };
    float sum = adds ? load_one(in(to)) : -0.0F;
    for (int part = 0; part < count; ++part) {
      if (parts[part].images.contains(image) && parts[part].channels.contains(channel)) {
        sum += load_one(in(parts[part]));
      }
    }
    store_one(in(to), sum);
  }
};

}  // namespace

void assemble(const Queue& queue, ElementType type, int64_t pixels, const Patch& to,
              std::span<const Patch> parts) {
  with_element(type, [&]<class T>(T) {
    AssembleOne<T> work{.pixels = pixels, .to = to};
    do {
      work.count = std::min<int>(parts.size(), work.most_parts);
      std::copy_n(parts.begin(), work.count, work.parts);
      for_each(queue, to.images.size() * pixels * to.channels.size(), work);
      parts = parts.subspan(work.count);
      work.adds = true;
    } while (!parts.empty());
  });
}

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
