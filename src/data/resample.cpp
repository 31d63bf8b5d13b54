#include "data/resample.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "backend/arithmetic.h"
#include "data/vectorise.h"

namespace rectifier::data {
namespace {

constexpr uint8_t grey = 128;

/// Red, green, blue, and a lane that is thrown away.
using Colour = float __attribute__((vector_size(16)));

/// For each output pixel along one axis, `taps` weights from source pixel `first` on. Every pixel
/// has as many, padded with zeros, so that the loops over them do not branch unpredictably.
struct Filter {
  int taps = 1;
  /// The output pixels that lie inside the picture.
  int begin = 0;
  int end = 0;
  std::vector<int> first;
  std::vector<float> weights;

  Filter(float corner, float step, int outputs, int length) : begin(outputs), first(outputs) {
    std::vector<backend::Taps> all;
    all.reserve(outputs);
    for (int i = 0; i < outputs; ++i) {
      const auto& pixel = all.emplace_back(corner, step, i, length);
      if (pixel.begin == pixel.end) continue;
      taps = std::max(taps, pixel.end - pixel.begin);
      begin = std::min(begin, i);
      end = i + 1;
    }
    weights.resize(static_cast<size_t>(outputs) * taps);
    for (int i = begin; i < end; ++i) {
      first[i] = std::min(all[i].begin, length - taps);
      float* own = &weights[static_cast<size_t>(i) * taps];
      float sum = 0;
      for (int k = 0; k < taps; ++k) sum += own[k] = all[i].weight(first[i] + k);
      for (int k = 0; k < taps; ++k) own[k] /= sum;
    }
  }
};

RECTIFIER_VECTORISE void blend_rows(const uint8_t* __restrict rows, int64_t stride,
                                    const float* weights, int taps, int64_t count,
                                    float* __restrict line) {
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

/// Writes one float past each pixel. `fixed_taps` is 0 or `filter.taps`, so that short sums unroll.
template <int fixed_taps>
void blend_columns(const float* line, const Filter& filter, float* blended) {
  const int taps = fixed_taps > 0 ? fixed_taps : filter.taps;
  const int origin = filter.first[filter.begin];
  for (int64_t x = filter.begin, end = filter.end; x < end; ++x) {
    const float* source = line + int64_t{filter.first[x] - origin} * 3;
    const float* weights = &filter.weights[x * taps];
    Colour sum{0.5F, 0.5F, 0.5F, 0.5F};
    for (int64_t k = 0; k < taps; ++k) {
      Colour pixel;
      std::memcpy(&pixel, source + k * 3, sizeof(pixel));
      sum += pixel * weights[k];
    }
    std::memcpy(blended + (x - filter.begin) * 3, &sum, sizeof(sum));
  }
}

RECTIFIER_VECTORISE void to_bytes(const float* __restrict values, int64_t count,
                                  uint8_t* __restrict bytes) {
  for (int64_t i = 0; i < count; ++i) bytes[i] = std::min(static_cast<int>(values[i]), 255);
}

}  // namespace

Image resample(const Sample& sample, Size size) {
  Image image{size, std::vector<uint8_t>(size.bytes(), grey)};
  const Filter across(sample.left, sample.step_x, size.width, sample.width);
  const Filter down(sample.top, sample.step_y, size.height, sample.height);
  if (across.begin >= across.end) return image;

  const int64_t stride = int64_t{sample.width} * 3;
  const int64_t origin = int64_t{across.first[across.begin]} * 3;
  const int64_t used = int64_t{across.first[across.end - 1] + across.taps} * 3 - origin;
  const int64_t written = int64_t{across.end - across.begin} * 3;
  std::vector<float> line(used + 1);
  std::vector<float> blended(written + 1);
  auto* blend = &blend_columns<0>;
  if (across.taps == 2) blend = &blend_columns<2>;
  if (across.taps == 3) blend = &blend_columns<3>;
  if (across.taps == 4) blend = &blend_columns<4>;

  for (int64_t y = down.begin; y < down.end; ++y) {
    blend_rows(sample.pixels + down.first[y] * stride + origin, stride,
               &down.weights[y * down.taps], down.taps, used, line.data());
    blend(line.data(), across, blended.data());
    to_bytes(blended.data(), written, &image.pixels[(y * size.width + across.begin) * 3]);
  }
  return image;
}

}  // namespace rectifier::data
