#pragma once

#include <algorithm>

#include "backend/cuda/kernels/channel_sums.h"

// How the threads of the tails' and the norms' kernels cover a batch of maps.
namespace rectifier::backend::cuda {

/// The channels that a thread takes in bf16: 16 bytes.
constexpr int wide = 8;

inline bool is_wide(ElementType type, int channels) {
  return type == ElementType::bf16 && channels % wide == 0;
}

/// Calls `use<T, N>()` with the element type and the channels that a thread takes.
template <class Use>
auto with_vector(ElementType type, int channels, const Use& use) {
  if (is_wide(type, channels)) return use.template operator()<Bf16, wide>();
  return with_element(type, [&]<class T>(T) { return use.template operator()<T, 1>(); });
}

/// A batch as runs of images, which are a norm's groups.
struct Runs {
  int images;
  int size;

  /// With a `group` of 0 the batch is one run.
  explicit Runs(int batch, int group = 0)
      : images(batch), size(group == 0 ? batch : std::min(group, batch)) {}

  RECTIFIER_INLINE int count() const { return divide_up(images, size); }
  /// Of a short batch, the last runs have few or none.
  RECTIFIER_INLINE int present(int run, const Step& step) const {
    return step.images > run * size ? least(step.images - run * size, size) : 0;
  }
};

/// A thread keeps its channels and its run, and so its parameters and sums, while it walks over
/// cells: small patches of pixels, numbered by `raster`. A block's z is its run.
struct Walk {
  /// More would make the table of partial sums a large part of a small map's traffic.
  static constexpr int lanes_with_sums = 16;

  Runs runs;
  Raster raster;
  int image_cells;
  int channels;
  int per_thread;
  Divisor lanes;  ///< the threads that lie side by side in a cell
  int lines;      ///< the cells that a block takes at once

  Walk(const Runs& batch, const Shape& cells, int channels_per_thread, int most_lanes = 64)
      : runs(batch),
        raster(cells.height, cells.width),
        image_cells(cells.height * cells.width),
        channels(cells.channels),
        per_thread(channels_per_thread),
        lanes(lanes_for(channels / per_thread, runs.size * image_cells, most_lanes)),
        lines(block_threads / lanes.value()) {}

  /// Few cells, as in a dense layer, are spread over more blocks by making each narrower.
  static int lanes_for(int vectors, int cells, int most) {
    return divide_up(vectors, divide_up(vectors, cells <= 1024 ? 8 : most));
  }

  RECTIFIER_INLINE int width() const { return lanes.value() * per_thread; }
  RECTIFIER_INLINE int cells_of(int images) const { return images * image_cells; }
  /// Of a cell that is one pixel.
  RECTIFIER_INLINE int64_t offset(int cell, int channel) const {
    return int64_t{cell} * channels + channel;
  }

  Grid grid(int most_blocks) const {
    const int across = divide_up(channels, width());
    const int room = std::max(most_blocks / across / runs.count(), 1);
    return {
        .x = std::min(divide_up(cells_of(runs.size), lines), room), .y = across, .z = runs.count()};
  }

  /// For a kernel that calls sum_channels().
  Grid summing_grid(int most_blocks) const {
    Grid summing = grid(most_blocks);
    summing.shared_bytes = sizeof(float) * 2 * per_thread * block_threads;
    return summing;
  }

  struct Seat {
    int line;
    int channel;
  };

  /// Calls `work(seat)` on each thread that has one.
  template <class Work>
  RECTIFIER_INLINE void each_seat(const Block& block, const Work& work) const {
    block.each([&](int thread) {
      const auto [line, lane] = lanes.divide(thread);
      const int channel = block.y * width() + lane * per_thread;
      if (line < lines && channel < channels) work(Seat{line, channel});
    });
  }

  /// The same, and adds up the Sums that `work` returns into the block's row of `partial`.
  template <class Work>
  RECTIFIER_INLINE void sum_channels(const Block& block, const PartialSums& partial,
                                     const Work& work) const {
    auto* shared = static_cast<float*>(block.shared);
    const int first = block.y * width();
    each_seat(block, [&](const Seat& seat) {
      PartialSums::deposit(work(seat), shared, width(), seat.line, seat.channel - first);
    });
    block.share(2 * width(), [&](int entry) {
      partial.collect(shared, width(), lines, entry, block.z * block.count_x + block.x, first,
                      channels);
    });
  }

  /// A thread's cells within the batch's first `images`: first, first + stride, ... up to `end`.
  struct Path {
    int first;
    int end;
    int stride;
  };

  RECTIFIER_INLINE Path path(const Block& block, const Seat& seat, int images) const {
    return {cells_of(block.z * runs.size) + block.x * lines + seat.line,
            cells_of(least((block.z + 1) * runs.size, images)), block.count_x * lines};
  }

  template <class Visit>
  RECTIFIER_INLINE void visit_cells(const Block& block, const Seat& seat,
                                    const Visit& visit) const {
    const auto [first, end, stride] = path(block, seat, runs.images);
    for (int cell = first; cell < end; cell += stride) visit(raster.place(cell));
  }
};

/// A pass that goes the other way from the one before it starts with what is still in the cache.
enum class Direction : uint8_t { forwards, backwards };

/// Calls `use(cell, read(cell))` along a path, with `Count` reads in flight.
template <int Count, Direction direction, class Read, class Use>
RECTIFIER_INLINE void stream(const Walk::Path& path, const Read& read, const Use& use) {
  int left = path.first < path.end ? divide_up(path.end - path.first, path.stride) : 0;
  const int step = direction == Direction::forwards ? path.stride : -path.stride;
  int cell = direction == Direction::forwards ? path.first : path.first + (left - 1) * path.stride;
  for (; left > 0; left -= Count, cell += Count * step) {
    decltype(read(0)) loaded[Count];
    RECTIFIER_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i < left) loaded[i] = read(cell + i * step);
    }
    RECTIFIER_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i < left) use(cell + i * step, loaded[i]);
    }
  }
}

}  // namespace rectifier::backend::cuda
