#include "backend/arithmetic.h"
#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/numbers.h"

namespace rectifier::backend::cuda {
namespace {

/// A thread makes one folded pixel. With Side, the fold's, known when it is compiled, all of a
/// crop's loads are in flight at once and it stores whole vectors. Side is 0 for any other.
template <class T, int Side>
struct AugmentKernel {
  static constexpr int resident = Side == 4 ? 2 : 4;

  Shape image;
  Shape folded;
  Shape mean_shape;
  int pad;
  int side;
  Divisor width;
  Floats<3> scale;
  const Step* step;
  const Sample* samples;
  const float* mean;
  T* output;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    const bool present = block.x < step->images;
    const Sample sample = present ? samples[block.x] : Sample{};
    const bool crop = sample.step_x == 1 && sample.step_y == 1 &&
                      sample.left == floorf(sample.left) && sample.top == floorf(sample.top);
    block.each([&](int thread) {
      const auto [row, column] = width.divide(block.y * block_threads + thread);
      if (row >= folded.height) return;
      T* to = output + offset_of(folded, block.x, row, column);
      if (!present) {
        for (int channel = 0; channel < folded.channels; ++channel) store_one(to + channel, 0);
      } else if (!crop) {
        fold<false, true>(sample, row * side - pad, column * side - pad, to);
      } else if (mean_shape.pixels() > 1) {
        fold<true, true>(sample, row * side - pad, column * side - pad, to);
      } else {
        fold<true, false>(sample, row * side - pad, column * side - pad, to);
      }
    });
  }

  template <bool Crop, bool MayHaveMeanImage>
  RECTIFIER_INLINE void fold(const Sample& sample, int top, int left, T* to) const {
    if constexpr (Side == 0) {
      for (int channel = 3 * side * side; channel < folded.channels; ++channel) {
        store_one(to + channel, 0);
      }
      for (int place = 0; place < side * side; ++place) {
        const auto pixel = make<Crop, true>(sample, top + place / side, left + place % side);
        for (int c = 0; c < 3; ++c) store_one(to + place * 3 + c, pixel[c]);
      }
    } else {
      Floats<round_up(3 * Side * Side, 8)> values{};
      RECTIFIER_UNROLL
      for (int place = 0; place < Side * Side; ++place) {
        const auto pixel =
            make<Crop, MayHaveMeanImage>(sample, top + place / Side, left + place % Side);
        for (int c = 0; c < 3; ++c) values[place * 3 + c] = pixel[c];
      }
      store(to, values);
    }
  }

  /// One pixel of the network's input, or zeros in the padding.
  template <bool Crop, bool MayHaveMeanImage>
  RECTIFIER_INLINE Floats<3> make(const Sample& sample, int row, int column) const {
    if (sample.flip) column = image.width - 1 - column;
    const int y = clamped(row, image.height);
    const int x = clamped(column, image.width);
    Floats<3> colour;
    const bool inside = Crop ? copy(sample, y, x, colour) : resample(sample, y, x, colour);
    const float* centre = mean;
    if (MayHaveMeanImage && mean_shape.pixels() > 1) {
      centre += offset_of(mean_shape, 0, sample.mean_top + y, sample.mean_left + x);
    }
    const bool shown = inside & (y == row) & (x == column);
    RECTIFIER_UNROLL
    for (int c = 0; c < 3; ++c) {
      const float value = (colour[c] + (sample.colour[c] - centre[c])) * scale[c];
      colour[c] = shown ? value : 0;
    }
    return colour;
  }

  /// Reading the nearest pixel and dropping it is faster than a branch around the load. This must
  /// not be a minimum within a maximum: ptxas 13.0 makes that one instruction on Hopper, and then
  /// gets the comparison of the result with `index` wrong.
  RECTIFIER_INLINE static int clamped(int index, int length) {
    return index < 0 ? 0 : least(index, length - 1);
  }

  RECTIFIER_INLINE static const uint8_t* pixel_at(const Sample& sample, int y, int x) {
    return sample.pixels + (int64_t{y} * sample.width + x) * 3;
  }

  /// Both return false for a pixel that lies outside the picture.
  RECTIFIER_INLINE static bool copy(const Sample& sample, int row, int column, Floats<3>& colour) {
    const int y = static_cast<int>(sample.top) + row;
    const int x = static_cast<int>(sample.left) + column;
    const int near_y = clamped(y, sample.height);
    const int near_x = clamped(x, sample.width);
    RECTIFIER_UNROLL
    for (int c = 0; c < 3; ++c) colour[c] = pixel_at(sample, near_y, near_x)[c];
    return (near_y == y) & (near_x == x);
  }

  RECTIFIER_INLINE static bool resample(const Sample& sample, int row, int column,
                                        Floats<3>& colour) {
    const Taps rows(sample.top, sample.step_y, row, sample.height);
    const Taps columns(sample.left, sample.step_x, column, sample.width);
    colour = all<3>(0);
    float total = 0;
    for (int y = rows.begin; y < rows.end; ++y) {
      const float row_weight = rows.weight(y);
      for (int x = columns.begin; x < columns.end; ++x) {
        const float weight = row_weight * columns.weight(x);
        total += weight;
        RECTIFIER_UNROLL
        for (int c = 0; c < 3; ++c) {
          colour[c] += weight * static_cast<float>(pixel_at(sample, y, x)[c]);
        }
      }
    }
    if (total <= 0) return false;
    RECTIFIER_UNROLL
    for (int c = 0; c < 3; ++c) colour[c] *= 1 / total;
    return true;
  }
};

template <class T, int Side>
Job job_with(const Target& target, const Augment& operation) {
  const int64_t blocks = divide_up<int64_t>(operation.folded.pixels(), block_threads);
  if (blocks > UINT16_MAX) refuse_size(operation);
  const Grid grid{target.program.batch, static_cast<int>(blocks)};
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    launch(queue, grid,
           AugmentKernel<T, Side>{operation.image,
                                  operation.folded,
                                  operation.mean_shape,
                                  operation.pad,
                                  operation.block,
                                  Divisor(operation.folded.width),
                                  {{operation.scale[0], operation.scale[1], operation.scale[2]}},
                                  queue.step,
                                  queue.samples,
                                  frame.at<float>(operation.mean),
                                  frame.at<T>(operation.output)});
  };
  return {.name = "augment", .enqueue = enqueue, .reads_pixels = true};
}

}  // namespace

Job job_for(const Target& target, const Augment& operation) {
  const ElementType type = target.program.type(operation.output);
  const int side = operation.block;
  if (type == ElementType::bf16 && operation.folded.channels == round_up(3 * side * side, 8)) {
    if (side == 1) return job_with<Bf16, 1>(target, operation);
    if (side == 2) return job_with<Bf16, 2>(target, operation);
    if (side == 4) return job_with<Bf16, 4>(target, operation);
  }
  return with_element(type, [&]<class T>(T) { return job_with<T, 0>(target, operation); });
}

}  // namespace rectifier::backend::cuda
