#include "search/encoder.h"

#include <algorithm>

#include "search/codes.h"

namespace rectifier::search {
namespace {

using Weights = std::span<const float>;

/// Runs `body(first, part)` on parts of the features that stay in the cache.
template <class Body>
void for_each_band(const Features& features, ThreadPool& pool, const Body& body) {
  constexpr int64_t band = 64;
  pool.parallel_for(divide_up(features.count(), band), [&](int64_t index, int) {
    const int64_t first = index * band;
    body(first, features.part(first, std::min(band, features.count() - first)));
  });
}

Weights take(Weights& weights, int64_t count) {
  const Weights taken = weights.first(count);
  weights = weights.subspan(count);
  return taken;
}

Matrix apply_layer(const Matrix& inputs, int64_t units, Weights& weights, ThreadPool& pool) {
  Matrix outputs = multiply(inputs, take(weights, inputs.columns * units), pool);
  const Weights bias = take(weights, units);
  for (int64_t row = 0; row < outputs.rows; ++row) add_scaled(outputs[row], 1, bias);
  return outputs;
}

Matrix code_units(const Encoder& encoder, const Features& features, ThreadPool& pool) {
  const EncoderShape& shape = encoder.shape;
  Weights weights = encoder.weights.numbers;
  const Weights mean = take(weights, shape.features);
  const Weights axes = take(weights, shape.features * shape.axes);
  const Matrix inputs = project(features, mean, axes, pool);
  Matrix units = apply_layer(inputs, shape.bits, weights, pool);
  Matrix hidden = apply_layer(inputs, shape.hidden, weights, pool);
  for (float& value : hidden.values) value = std::max(value, 0.0F);
  add_scaled(units.values, 1, apply_layer(hidden, shape.bits, weights, pool).values);
  return units;
}

}  // namespace

Matrix project(const Features& features, Weights mean, Weights axes, ThreadPool& pool) {
  Matrix out{features.count(), std::ssize(axes) / features.width()};
  for_each_band(features, pool, [&](int64_t first, const Features& part) {
    std::ranges::copy(multiply(centred(part, mean), axes, pool).values, out[first].data());
  });
  return out;
}

std::vector<uint32_t> encode(const Encoder& encoder, const Features& features, ThreadPool& pool) {
  const int words = words_for(encoder.shape.bits);
  std::vector<uint32_t> codes(features.count() * words);
  for_each_band(features, pool, [&](int64_t first, const Features& part) {
    const Matrix units = code_units(encoder, part, pool);
    for (int64_t row = 0; row < units.rows; ++row) {
      uint32_t* code = &codes[(first + row) * words];
      for (int64_t bit = 0; bit < units.columns; ++bit) {
        code[bit / 32] |= static_cast<uint32_t>(units[row][bit] > 0) << bit % 32;
      }
    }
  });
  return codes;
}

}  // namespace rectifier::search
