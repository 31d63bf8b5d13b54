#include "data/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "backend/arithmetic.h"
#include "data/vectorise.h"

namespace rectifier::data {
namespace {

constexpr uint8_t grey = 128;

/// Red, green, blue, and a lane that is thrown away.
using Colour = float __attribute__((vector_size(16)));

/// The taps of a filter that reaches twice as far as the bilinear one.
backend::Taps widened(backend::Taps taps, int length) {
  taps.begin = std::max(static_cast<int>(std::floor(taps.centre - 2 * taps.radius + 0.5F)), 0);
  taps.end = std::min(static_cast<int>(std::floor(taps.centre + 2 * taps.radius + 0.5F)), length);
  return taps;
}

/// Keys' cubic with a = -1/2.
float cubic_weight(const backend::Taps& taps, int source) {
  const float x = std::abs(static_cast<float>(source) + 0.5F - taps.centre) / taps.radius;
  if (x < 1) return (1.5F * x - 2.5F) * x * x + 1;
  return x < 2 ? ((2.5F - 0.5F * x) * x - 4) * x + 2 : 0;
}

/// For each output pixel along one axis, `taps` weights from source pixel `first` on. Every pixel
/// has as many, padded with zeros, so that the loops over them do not branch unpredictably.
struct Filter {
  int taps = 1;
  /// The output pixels that lie inside the picture.
  int begin = 0;
  int end = 0;
  std::vector<int> first;
  std::vector<float> weights;

  Filter(model::Filter kind, float corner, float step, int outputs, int length)
      : begin(outputs), first(outputs) {
    const bool cubic = kind == model::Filter::bicubic;
    std::vector<backend::Taps> all;
    all.reserve(outputs);
    for (int i = 0; i < outputs; ++i) {
      auto& pixel = all.emplace_back(corner, step, i, length);
      if (pixel.begin == pixel.end) continue;
      if (cubic) pixel = widened(pixel, length);
      taps = std::max(taps, pixel.end - pixel.begin);
      begin = std::min(begin, i);
      end = i + 1;
    }
    weights.resize(static_cast<size_t>(outputs) * taps);
    for (int i = begin; i < end; ++i) {
      first[i] = std::min(all[i].begin, length - taps);
      float* own = &weights[static_cast<size_t>(i) * taps];
      float sum = 0;
      for (int k = 0; k < taps; ++k) {
        sum += own[k] = cubic ? cubic_weight(all[i], first[i] + k) : all[i].weight(first[i] + k);
      }
      for (int k = 0; k < taps; ++k) own[k] /= sum;
    }
  }

  std::span<const float> weights_of(int64_t output) const {
    return std::span(weights).subspan(output * taps, taps);
  }
};

RECTIFIER_VECTORISE void blend_rows(const uint8_t* __restrict rows, int64_t stride,
                                    std::span<const float> weights, int64_t count,
                                    float* __restrict line) {
  const auto taps = static_cast<int>(weights.size());
  int k = taps % 2;
  const float odd = k == 1 ? weights[0] : 0;
  for (int64_t i = 0; i < count; ++i) line[i] = odd * static_cast<float>(rows[i]);
  for (; k < taps; k += 2) {
    const uint8_t* upper = rows + k * stride;
    const uint8_t* lower = upper + stride;
    for (int64_t i = 0; i < count; ++i) {
      line[i] +=
          weights[k] * static_cast<float>(upper[i]) + weights[k + 1] * static_cast<float>(lower[i]);
    }
  }
}

/// Counts `fixed_taps` down to `filter.taps`, so that short sums unroll, or else to 0.
template <int fixed_taps>
[[gnu::always_inline]] inline void blend_unrolled(const float* line, const Filter& filter,
                                                  float* blended) {
  if constexpr (fixed_taps > 0) {
    if (filter.taps != fixed_taps) return blend_unrolled<fixed_taps - 1>(line, filter, blended);
  }
  const int taps = fixed_taps > 0 ? fixed_taps : filter.taps;
  const int* first = &filter.first[filter.begin];
  const int* const end = first + (filter.end - filter.begin);
  const float* weights = filter.weights_of(filter.begin).data();
  for (const int64_t origin = *first; first != end; ++first, weights += taps, blended += 3) {
    const float* source = line + (*first - origin) * 3;
    Colour sum{0.5F, 0.5F, 0.5F, 0.5F};
    for (int64_t k = 0; k < taps; ++k) {
      Colour pixel;
      std::memcpy(&pixel, source + k * 3, sizeof(pixel));
      sum += pixel * weights[k];
    }
    std::memcpy(blended, &sum, sizeof(sum));
  }
}

/// Writes one float past each pixel.
RECTIFIER_VECTORISE void blend_columns(const float* __restrict line, const Filter& filter,
                                       float* __restrict blended) {
  blend_unrolled<8>(line, filter, blended);
}

/// The values have had a half added, so that cutting them off rounds.
RECTIFIER_VECTORISE void to_bytes(const float* __restrict values, int64_t count,
                                  uint8_t* __restrict bytes) {
  for (int64_t i = 0; i < count; ++i) bytes[i] = std::clamp(static_cast<int>(values[i]), 0, 255);
}

RECTIFIER_VECTORISE void add_half(float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] += 0.5F;
}

/// Filters rows of floats from left to right, and rounds them to bytes.
class RowFilter {
 public:
  explicit RowFilter(const Filter& across)
      : across_(across),
        origin_(int64_t{across.first[across.begin]} * 3),
        line_(int64_t{across.first[across.end - 1] + across.taps} * 3 - origin_ + 1),
        blended_(int64_t{across.end - across.begin} * 3 + 1) {}

  /// Writes the pixels that lie inside the picture, for a weighted sum of its rows.
  void apply(const uint8_t* rows, int64_t stride, std::span<const float> weights, uint8_t* out) {
    blend_rows(rows + origin_, stride, weights, std::ssize(line_) - 1, line_.data());
    blend_columns(line_.data(), across_, blended_.data());
    to_bytes(blended_.data(), std::ssize(blended_) - 1, out);
  }

 private:
  const Filter& across_;
  int64_t origin_;
  std::vector<float> line_;
  std::vector<float> blended_;
};

/// Filters down and then across, and rounds once.
void in_one_pass(const Sample& sample, const Filter& across, const Filter& down, Image& image) {
  const int64_t stride = int64_t{sample.width} * 3;
  RowFilter filter(across);
  for (int64_t y = down.begin; y < down.end; ++y) {
    filter.apply(sample.pixels + down.first[y] * stride, stride, down.weights_of(y),
                 &image.pixels[(y * image.size.width + across.begin) * 3]);
  }
}

/// Filters across, clips to bytes, and filters down, as Pillow does. A filter that overshoots at
/// sharp edges gives other pixels in any other order.
void in_two_passes(const Sample& sample, const Filter& across, const Filter& down, Image& image) {
  const int64_t top = down.first[down.begin];
  const int64_t rows = down.first[down.end - 1] + down.taps - top;
  const int64_t length = int64_t{across.end - across.begin} * 3;
  std::vector<uint8_t> narrowed(rows * length);
  RowFilter filter(across);
  for (int64_t y = 0; y < rows; ++y) {
    filter.apply(sample.pixels + (top + y) * sample.width * 3, 0, std::array{1.0F},
                 &narrowed[y * length]);
  }
  std::vector<float> line(length);
  for (int64_t y = down.begin; y < down.end; ++y) {
    blend_rows(&narrowed[(down.first[y] - top) * length], length, down.weights_of(y), length,
               line.data());
    add_half(line.data(), length);
    to_bytes(line.data(), length, &image.pixels[(y * image.size.width + across.begin) * 3]);
  }
}

}  // namespace

Image resample(const Sample& sample, Size size, model::Filter filter) {
  Image image{size, std::vector<uint8_t>(size.bytes(), grey)};
  const Filter across(filter, sample.left, sample.step_x, size.width, sample.width);
  const Filter down(filter, sample.top, sample.step_y, size.height, sample.height);
  if (across.begin >= across.end || down.begin >= down.end) return image;
  // Widening a tall sliver before it is shortened would take memory out of all proportion.
  const bool sliver = sample.height / 100 > sample.width && sample.step_y > 1;
  const bool overshoots = filter == model::Filter::bicubic;
  (overshoots && !sliver ? in_two_passes : in_one_pass)(sample, across, down, image);
  return image;
}

}  // namespace rectifier::data
