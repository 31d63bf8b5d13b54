#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/random.h"
#include "base/thread_pool.h"
#include "search/features.h"

// The linear algebra that is done on the host. No result depends on the number of threads.
namespace rectifier::search {

/// Row-major.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<float> values = std::vector<float>(rows * columns);

  std::span<float> operator[](int64_t row) { return {&values[row * columns], size_t(columns)}; }
  std::span<const float> operator[](int64_t row) const {
    return {&values[row * columns], size_t(columns)};
  }
  Features view() const { return {values, columns}; }
};

/// `right` has a row for each column of `left`.
Matrix multiply(const Matrix& left, std::span<const float> right, ThreadPool& pool);
Matrix transposed(const Matrix& matrix);
/// The dot product of each row with each.
Matrix gram(const Matrix& matrix, ThreadPool& pool);

float dot(std::span<const float> left, std::span<const float> right);
/// sum += factor * addend
void add_scaled(std::span<float> sum, float factor, std::span<const float> addend);
void scale(std::span<float> values, float factor);
float root_mean_square(std::span<const float> values);

std::vector<float> mean_of(const Features& features);
/// The features less `mean`.
Matrix centred(const Features& features, std::span<const float> mean);
/// The squared distance from each row to each.
Matrix squared_distances(const Features& features, ThreadPool& pool);

/// Random, with orthonormal rows, or else columns if there are fewer of those.
Matrix random_orthogonal(int64_t rows, int64_t columns, RandomStream& random);

/// A column for each of the `count` directions along which the rows of `samples`, which are
/// centred, vary most. Where they span fewer, the other columns are zero.
Matrix principal_axes(const Matrix& samples, int64_t count, RandomStream& random, ThreadPool& pool);

}  // namespace rectifier::search
