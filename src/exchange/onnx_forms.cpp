#include "exchange/onnx_forms.h"

#include <algorithm>
#include <cmath>

#include "backend/arithmetic.h"

namespace rectifier::exchange {

std::vector<int64_t> bin_positions(int side, int bins) {
  int longest = 0;
  for (int bin = 0; bin < bins; ++bin) {
    longest =
        std::max(longest, backend::bin_end(bin, bins, side) - backend::bin_begin(bin, bins, side));
  }
  std::vector<int64_t> positions;
  for (int bin = 0; bin < bins; ++bin) {
    for (int step = 0; step < longest; ++step) {
      positions.push_back(std::min(backend::bin_begin(bin, bins, side) + step,
                                   backend::bin_end(bin, bins, side) - 1));
    }
  }
  return positions;
}

Tensor patch_filters(int channels, int kernel) {
  const int64_t taps = kernel * kernel;
  std::vector<float> weights(channels * taps * taps);
  for (int64_t filter = 0; filter < channels * taps; ++filter)
    weights[filter * taps + filter % taps] = 1;
  return Tensor::of({channels * taps, 1, kernel, kernel}, std::move(weights));
}

std::vector<float> transposed(std::span<const float> numbers, int64_t rows, int64_t columns) {
  constexpr int64_t band = 16;  // rows whose cache lines are read together
  std::vector<float> result(numbers.size());
  for (size_t start = 0; start < numbers.size(); start += rows * columns) {
    const float* from = numbers.data() + start;
    float* to = result.data() + start;
    for (int64_t first = 0; first < rows; first += band) {
      const int64_t end = std::min(first + band, rows);
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = first; row < end; ++row)
          to[column * rows + row] = from[row * columns + column];
      }
    }
  }
  return result;
}

int mean_margin(int mean_side, int input_side, model::Filter filter) {
  const int slack = mean_side - input_side;
  return filter == model::Filter::bicubic ? static_cast<int>(std::lrint(slack / 2.0)) : slack / 2;
}

std::vector<float> central_mean(const model::Normalisation& normalisation, Shape input,
                                model::Filter filter) {
  const Shape part = normalisation.mean.size() > 3 ? input : Shape{1, 1, 3};
  const int top = mean_margin(normalisation.mean_height, part.height, filter);
  const int left = mean_margin(normalisation.mean_width, part.width, filter);
  std::vector<float> mean;
  for (int channel = 0; channel < 3; ++channel) {
    for (int64_t row = top; row < top + part.height; ++row) {
      for (int column = left; column < left + part.width; ++column) {
        mean.push_back(normalisation.mean[(row * normalisation.mean_width + column) * 3 + channel] /
                       255);
      }
    }
  }
  return mean;
}

}  // namespace rectifier::exchange
