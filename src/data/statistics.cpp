#include "data/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "data/eigenvectors.h"
#include "data/resample.h"
#include "data/vectorise.h"

namespace rectifier::data {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// Adds a row to `sums`, and to `products` each byte times itself, the next and the one after.
/// Those three lie `count` apart. A frame has too few rows for them to overflow.
RECTIFIER_VECTORISE void add_row(const uint8_t* __restrict row, int64_t count,
                                 uint32_t* __restrict sums, uint32_t* __restrict products) {
  for (int64_t i = 0; i < count; ++i) sums[i] += row[i];
  for (int distance = 0; distance < 3; ++distance, products += count) {
    for (int64_t i = 0; i < count - distance; ++i) {
      products[i] += static_cast<uint16_t>(row[i] * row[i + distance]);
    }
  }
}

void set_components(const Matrix& covariance, Statistics& statistics) {
  const std::vector<Eigenvector> found = eigenvectors(covariance);
  for (size_t rank = 0; rank < 3; ++rank) {
    statistics.component_deviations[rank] =
        static_cast<float>(std::sqrt(std::max(found[rank].value, 0.0)));
    std::ranges::copy(found[rank].direction, statistics.components[rank].begin());
  }
}

}  // namespace

PixelSums::PixelSums(const Framing& framing)
    : framing_(framing),
      sums_(framing.frame.bytes()),
      corners_(Size{framing.frame.height + 1, framing.frame.width + 1}.pixels()) {}

PixelSums::PixelSums(const Framing& framing, Bytes saved) : PixelSums(framing) {
  const auto take = [&](auto& values) {
    const Bytes part = slice(saved, 0, bytes_of(values).size());
    std::memcpy(values.data(), part.data(), part.size());
    saved = saved.subspan(part.size());
  };
  take(sums_);
  take(corners_);
  take(products_);
}

std::vector<uint8_t> PixelSums::saved() const {
  std::vector<uint8_t> bytes;
  for (const Bytes part : {bytes_of(sums_), bytes_of(corners_), bytes_of(products_)}) {
    bytes.insert(bytes.end(), part.begin(), part.end());
  }
  return bytes;
}

void PixelSums::add(const Picture& picture) {
  const Size frame = framing_.frame;
  Sample view = centre_sample(picture, framing_, frame);
  const auto margin = [](float corner, float step) {
    return static_cast<int>(std::lround(std::max(-corner, 0.0F) / step));
  };
  const int top = margin(view.top, view.step_y);
  const int left = margin(view.left, view.step_x);
  view.top = std::max(view.top, 0.0F);
  view.left = std::max(view.left, 0.0F);
  const Size fitted = Framing{frame, framing_.fit}.target(picture.original);
  const Size size{std::min(fitted.height, frame.height), std::min(fitted.width, frame.width)};
  if (view.step_x == 1 && view.step_y == 1) {
    const int64_t corner = std::lround(view.top) * view.width + std::lround(view.left);
    add_window(view.pixels + corner * 3, int64_t{view.width} * 3, top, left, size);
  } else {
    add_window(resample(view, size).pixels.data(), int64_t{size.width} * 3, top, left, size);
  }
}

void PixelSums::add_window(const uint8_t* pixels, int64_t stride, int top, int left, Size size) {
  const int64_t width = framing_.frame.width;
  const int64_t row_bytes = int64_t{size.width} * 3;
  std::vector<uint32_t> columns(3 * row_bytes);
  for (int64_t y = 0; y < size.height; ++y) {
    add_row(pixels + y * stride, row_bytes, &sums_[((top + y) * width + left) * 3], columns.data());
  }
  for (int64_t first = 0; first < 3; ++first) {
    for (int64_t second = first; second < 3; ++second) {
      const uint32_t* own = &columns[(second - first) * row_bytes];
      uint64_t sum = 0;
      for (int64_t i = first; i < row_bytes; i += 3) sum += own[i];
      products_[first * 3 + second] += sum;
    }
  }
  const auto corner = [&](int y, int x) -> uint32_t& { return corners_[y * (width + 1) + x]; };
  ++corner(top, left);
  --corner(top, left + size.width);
  --corner(top + size.height, left);
  ++corner(top + size.height, left + size.width);
}

void PixelSums::add(const PixelSums& other, int sign) {
  const auto merge = [sign](auto& own, const auto& others) {
    for (size_t i = 0; i < own.size(); ++i) own[i] += sign * others[i];
  };
  merge(sums_, other.sums_);
  merge(corners_, other.corners_);
  merge(products_, other.products_);
}

std::vector<uint32_t> PixelSums::coverage() const {
  const int64_t width = framing_.frame.width;
  std::vector<uint32_t> counts(framing_.frame.pixels());
  for (int64_t y = 0; y < framing_.frame.height; ++y) {
    uint32_t along_row = 0;
    for (int64_t x = 0; x < width; ++x) {
      along_row += corners_[y * (width + 1) + x];
      counts[y * width + x] = along_row + (y > 0 ? counts[(y - 1) * width + x] : 0);
    }
  }
  return counts;
}

Statistics PixelSums::statistics() const {
  const std::vector<uint32_t> counts = coverage();
  const double pixels = std::max(std::accumulate(counts.begin(), counts.end(), 0.0), 1.0);
  std::array<double, 3> mean{};
  for (size_t i = 0; i < sums_.size(); ++i) mean[i % 3] += sums_[i];
  for (double& channel : mean) channel /= pixels;

  Statistics result;
  Matrix covariance(3, std::vector<double>(3));
  for (size_t c = 0; c < 3; ++c) {
    for (size_t d = c; d < 3; ++d) {
      covariance[c][d] = static_cast<double>(products_[c * 3 + d]) / pixels - mean[c] * mean[d];
      covariance[d][c] = covariance[c][d];
    }
    result.mean[c] = static_cast<float>(mean[c]);
    result.deviation[c] = static_cast<float>(std::sqrt(std::max(covariance[c][c], 0.0)));
  }
  set_components(covariance, result);
  result.mean_image.resize(sums_.size());
  for (size_t i = 0; i < sums_.size(); ++i) {
    const double count = counts[i / 3];
    result.mean_image[i] = static_cast<float>(count > 0 ? sums_[i] / count : mean[i % 3]);
  }
  return result;
}

}  // namespace rectifier::data
