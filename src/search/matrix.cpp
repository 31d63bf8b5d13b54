#include "search/matrix.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/shape.h"
#include "search/simd.h"

namespace rectifier::search {
namespace {

/// Gram and Schmidt's method. A row that those before it span becomes zero.
void orthonormalise_rows(Matrix& matrix) {
  constexpr float least_share = 1e-4F;  // of a row's length, above what rounding leaves
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const float before = root_mean_square(matrix[row]);
    // The second pass removes what rounding left of the first.
    for (int pass = 0; pass < 2; ++pass) {
      for (int64_t earlier = 0; earlier < row; ++earlier) {
        add_scaled(matrix[row], -dot(matrix[row], matrix[earlier]), matrix[earlier]);
      }
    }
    const float after = root_mean_square(matrix[row]);
    const float length = after * std::sqrt(static_cast<float>(matrix.columns));
    scale(matrix[row], after > least_share * before ? 1 / length : 0);
  }
}

}  // namespace

Matrix multiply(const Matrix& left, std::span<const float> right, ThreadPool& pool) {
  constexpr int64_t band = 64;
  Matrix out{left.rows, std::ssize(right) / left.columns};
  pool.parallel_for(divide_up(left.rows, band), [&](int64_t index, int) {
    const int64_t top = index * band;
    routines().multiply({left[top].data(), right.data(), out[top].data(),
                         std::min(band, left.rows - top), left.columns, out.columns});
  });
  return out;
}

Matrix transposed(const Matrix& matrix) {
  constexpr int64_t band = 16;  // a cache line of the result
  Matrix out{matrix.columns, matrix.rows};
  for (int64_t top = 0; top < matrix.rows; top += band) {
    const int64_t bottom = std::min(top + band, matrix.rows);
    for (int64_t column = 0; column < matrix.columns; ++column) {
      for (int64_t row = top; row < bottom; ++row) out[column][row] = matrix[row][column];
    }
  }
  return out;
}

Matrix gram(const Matrix& matrix, ThreadPool& pool) {
  return multiply(matrix, transposed(matrix).values, pool);
}

float dot(std::span<const float> left, std::span<const float> right) {
  return routines().dot(left, right);
}

void add_scaled(std::span<float> sum, float factor, std::span<const float> addend) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * addend[i];
}

void scale(std::span<float> values, float factor) {
  for (float& value : values) value *= factor;
}

float root_mean_square(std::span<const float> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return static_cast<float>(std::sqrt(sum / static_cast<double>(values.size())));
}

std::vector<float> mean_of(const Features& features) {
  std::vector<double> sums(features.width());
  for (int64_t row = 0; row < features.count(); ++row) {
    std::transform(sums.begin(), sums.end(), features[row], sums.begin(), std::plus());
  }
  for (double& sum : sums) sum /= static_cast<double>(features.count());
  return {sums.begin(), sums.end()};
}

Matrix centred(const Features& features, std::span<const float> mean) {
  Matrix out{features.count(), features.width()};
  for (int64_t row = 0; row < out.rows; ++row) {
    std::transform(features[row], features[row] + out.columns, mean.begin(), out[row].begin(),
                   std::minus());
  }
  return out;
}

Matrix squared_distances(const Features& features, ThreadPool& pool) {
  // Near the origin, |a|^2 + |b|^2 - 2 a.b loses few digits.
  Matrix out = gram(centred(features, mean_of(features)), pool);
  std::vector<float> squares(out.rows);
  for (int64_t row = 0; row < out.rows; ++row) squares[row] = out[row][row];
  for (int64_t row = 0; row < out.rows; ++row) {
    const std::span<float> values = out[row];
    const float own = squares[row];
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = std::max(0.0F, own + squares[i] - 2 * values[i]);
    }
  }
  return out;
}

Matrix random_orthogonal(int64_t rows, int64_t columns, RandomStream& random) {
  Matrix wide{std::min(rows, columns), std::max(rows, columns)};
  for (float& value : wide.values) value = random.normal();
  orthonormalise_rows(wide);
  return rows <= columns ? wide : transposed(wide);
}

Matrix principal_axes(const Matrix& samples, int64_t count, RandomStream& random,
                      ThreadPool& pool) {
  // Subspace iteration. Axes of nearly equal variance stay mixed, which costs the codes nothing.
  constexpr int rounds = 3;
  Matrix axes = random_orthogonal(count, samples.columns, random);
  for (int round = 0; round < rounds; ++round) {
    Matrix along = transposed(multiply(samples, transposed(axes).values, pool));
    if (const float size = root_mean_square(along.values); size > 0) scale(along.values, 1 / size);
    axes = multiply(along, samples.values, pool);
    orthonormalise_rows(axes);
  }
  return transposed(axes);
}

}  // namespace rectifier::search
