#include "backend/arithmetic.h"
#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/numbers.h"

// A block takes a slice of one image's channels. It reads and writes the map by channels and the
// pyramid by bins, and shared memory lies between the two orders.
namespace rectifier::backend::cuda {
namespace {

constexpr int max_levels = 16;

/// A level of n x n bins has n strips of columns. Strips and bins are numbered through all levels.
struct Levels {
  Shape input;
  int sides[max_levels] = {};
  int strips = 0;
  int bins = 0;

  explicit Levels(const Pyramid& pyramid) : input(pyramid.input) {
    std::ranges::copy(pyramid.levels, sides);
    for (const int side : pyramid.levels) {
      strips += side;
      bins += side * side;
    }
  }

  struct Level {
    int side;
    int first_strip;
    int first_bin;
  };

  /// The level that holds strip `strip` or bin `bin`, whichever comes later.
  RECTIFIER_INLINE Level holding(int strip, int bin) const {
    Level level{sides[0], 0, 0};
    for (int next = 1; strip >= level.first_strip + level.side ||
                       bin >= level.first_bin + level.side * level.side;
         ++next) {
      level = {sides[next], level.first_strip + level.side,
               level.first_bin + level.side * level.side};
    }
    return level;
  }

  /// One of a slice's outputs, which are numbered in memory order.
  struct Output {
    Level level;
    int channel;  ///< within the slice
    int bin;      ///< within the level
    int64_t offset;
  };

  RECTIFIER_INLINE Output output(const Block& block, int slice, int index) const {
    const Level level = holding(0, index / slice);
    const int within = index - level.first_bin * slice;
    const int area = level.side * level.side;
    return {level, within / area, within % area,
            (int64_t{block.x} * bins + level.first_bin) * input.channels + block.y * slice * area +
                within};
  }
};

/// Finds the maximum of each strip in each row, and then of each bin among those.
template <class T, int N, int Slice>
struct PyramidForwardKernel {
  struct Maximum {
    float value;
    int pixel;
  };

  Levels levels;
  const T* input;
  T* output;
  int32_t* winners;

  /// Rows are padded so that a warp's bins fall in different banks.
  static constexpr int pitch = Slice + 1;
  static size_t shared_bytes(const Levels& levels) {
    return sizeof(Maximum) * levels.input.height * levels.strips * pitch;
  }

  RECTIFIER_INLINE void operator()(const Block& block) const {
    auto* table = static_cast<Maximum*>(block.shared);  // [strip][row][channel]
    const int height = levels.input.height;
    block.share(levels.strips * height * (Slice / N), [&](int index) {
      const int line = index / (Slice / N);
      const int channel = index % (Slice / N) * N;
      scan_row(block, line / height, line % height, channel, table + line * pitch + channel);
    });
    block.share(levels.bins * Slice, [&](int index) {
      const auto [level, channel, bin, offset] = levels.output(block, Slice, index);
      const Maximum* rows = table + (level.first_strip + bin % level.side) * height * pitch;
      const int end = bin_end(bin / level.side, level.side, height);
      int row = bin_begin(bin / level.side, level.side, height);
      Maximum best = rows[row * pitch + channel];
      while (++row < end) offer(best, rows[row * pitch + channel]);
      store_one(output + offset, best.value);
      if (winners != nullptr) winners[offset] = best.pixel;
    });
  }

  RECTIFIER_INLINE static void offer(Maximum& best, const Maximum& other) {
    if (other.value > best.value) best.pixel = other.pixel;
    best.value = larger(best.value, other.value);
  }

  RECTIFIER_INLINE void scan_row(const Block& block, int strip, int row, int channel,
                                 Maximum* to) const {
    const Shape& map = levels.input;
    const Levels::Level level = levels.holding(strip, 0);
    const int begin = row * map.width + bin_begin(strip - level.first_strip, level.side, map.width);
    const int end = row * map.width + bin_end(strip - level.first_strip, level.side, map.width);
    const T* image = input + offset_of(map, block.x, 0, 0) + block.y * Slice + channel;
    Maximum best[N];
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) best[i] = {-INFINITY, begin};
    for (int pixel = begin; pixel < end; ++pixel) {
      const Floats<N> values = load<N>(image + int64_t{pixel} * map.channels);
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) offer(best[i], {values[i], pixel});
    }
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) to[i] = best[i];
  }
};

/// Adds each bin's gradient to its winner's pixel. One thread does all of a channel's additions, so
/// their order is fixed.
template <class T, int N, int Slice>
struct PyramidBackwardKernel {
  struct Share {
    float gradient;
    int pixel;
  };

  Levels levels;
  const T* output_gradient;
  T* input_gradient;
  const int32_t* winners;

  static size_t shared_bytes(const Levels& levels) {
    return (sizeof(float) * levels.input.pixels() + sizeof(Share) * levels.bins) * Slice;
  }

  RECTIFIER_INLINE void operator()(const Block& block) const {
    const auto count = static_cast<int>(levels.input.pixels()) * Slice;
    auto* map = static_cast<float*>(block.shared);         // [pixel][channel]
    auto* shares = reinterpret_cast<Share*>(map + count);  // [bin][channel]
    block.share(levels.bins * Slice, [&](int index) {
      const auto [level, channel, bin, offset] = levels.output(block, Slice, index);
      shares[(level.first_bin + bin) * Slice + channel] = {load_one(output_gradient + offset),
                                                           winners[offset]};
    });
    block.share(count / N, [&](int index) { store(map + index * N, all<N>(0)); });
    block.share(Slice, [&](int channel) {
      for (int bin = 0; bin < levels.bins; ++bin) {
        const Share share = shares[bin * Slice + channel];
        map[share.pixel * Slice + channel] += share.gradient;
      }
    });
    T* image = input_gradient + offset_of(levels.input, block.x, 0, 0) + block.y * Slice;
    block.share(count / N, [&](int index) {
      store(image + int64_t{index * N / Slice} * levels.input.channels + index * N % Slice,
            load<N>(map + index * N));
    });
  }
};

/// Turns each image's [rows][columns] into [columns][rows]: the flattening, and its gradient.
template <class T>
struct Transpose {
  Raster places;  ///< of the output
  int count;
  const T* from;
  T* to;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    block.each([&](int thread) {
      if (block.item(thread) >= count) return;
      const auto [image, column, row] = places.place(static_cast<int>(block.item(thread)));
      to[block.item(thread)] =
          from[(image * places.width.value() + row) * places.height.value() + column];
    });
  }
};

Job transpose_job(const Target& target, const Operation& operation, TensorId from, TensorId to,
                  int64_t rows, int64_t columns) {
  const int64_t count = target.program.batch * rows * columns;
  if (count > INT32_MAX) refuse_size(operation);
  const Raster places(static_cast<int>(columns), static_cast<int>(rows));
  return with_element(target.program.type(from), [&]<class T>(T) {
    return Job{
        "transpose", [=](const Queue& queue, const Frame& frame) {
          launch(queue, grid_for_items(count),
                 Transpose<T>{places, static_cast<int>(count), frame.at<T>(from), frame.at<T>(to)});
        }};
  });
}

template <template <class, int, int> class Body, class Kind>
Job pyramid_job(const Target& target, const Kind& operation, TensorId from, TensorId to) {
  if (operation.pyramid.levels.size() > max_levels) refuse_size(operation);
  const Levels levels(operation.pyramid);
  const auto job = [&]<class T, int N, int Slice>(const char* name) {
    const Grid grid{target.program.batch, levels.input.channels / Slice,
                    Body<T, N, Slice>::shared_bytes(levels)};
    if (grid.shared_bytes > max_shared_bytes || grid.y > UINT16_MAX) refuse_size(operation);
    return Job{name, [=, winners = operation.winners](const Queue& queue, const Frame& frame) {
                 launch(queue, grid,
                        Body<T, N, Slice>{levels, frame.at<T>(from), frame.at<T>(to),
                                          frame.at<int32_t>(winners)});
               }};
  };
  const ElementType type = target.program.type(from);
  if (type == ElementType::bf16 && levels.input.channels % 16 == 0 &&
      Body<Bf16, 8, 16>::shared_bytes(levels) <= max_shared_bytes) {
    return job.template operator()<Bf16, 8, 16>("pyramid");
  }
  return with_element(
      type, [&]<class T>(T) { return job.template operator()<T, 1, 1>("pyramid, any channels"); });
}

}  // namespace

Job job_for(const Target& target, const PyramidForward& operation) {
  if (operation.pyramid.kind == model::PoolKind::average) return average_job(target, operation);
  const Shape& map = operation.pyramid.input;
  if (operation.pyramid.levels.empty()) {
    return transpose_job(target, operation, operation.input, operation.output, map.pixels(),
                         map.channels);
  }
  return pyramid_job<PyramidForwardKernel>(target, operation, operation.input, operation.output);
}

Job job_for(const Target& target, const PyramidBackward& operation) {
  if (operation.pyramid.kind == model::PoolKind::average) return average_job(target, operation);
  const Shape& map = operation.pyramid.input;
  if (operation.pyramid.levels.empty()) {
    return transpose_job(target, operation, operation.output_gradient, operation.input_gradient,
                         map.channels, map.pixels());
  }
  return pyramid_job<PyramidBackwardKernel>(target, operation, operation.output_gradient,
                                            operation.input_gradient);
}

}  // namespace rectifier::backend::cuda
