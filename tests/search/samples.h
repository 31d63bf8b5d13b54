#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "search/best.h"
#include "search/matrix.h"

namespace rectifier::test {

inline search::Matrix noise(int64_t rows, int64_t columns, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  search::Matrix matrix{rows, columns};
  for (float& value : matrix.values) value = normal(random);
  return matrix;
}

/// Row i lies about centre i % `count`, away from the origin as ReLU's outputs are.
inline search::Matrix clusters(int64_t rows, int64_t columns, int count, unsigned seed) {
  const search::Matrix centres = noise(count, columns, 99);
  search::Matrix matrix = noise(rows, columns, seed);
  for (int64_t row = 0; row < rows; ++row) {
    search::add_scaled(matrix[row], 3, centres[row % count]);
  }
  for (float& value : matrix.values) value += 20;
  return matrix;
}

inline double squared_distance(const float* first, const float* second, int64_t width) {
  double sum = 0;
  for (int64_t i = 0; i < width; ++i) {
    const double difference = double{first[i]} - second[i];
    sum += difference * difference;
  }
  return sum;
}

/// By plain loops in double precision.
inline std::vector<uint32_t> truly_nearest(const search::Features& features, const float* query,
                                           int64_t count) {
  std::vector<std::pair<double, uint32_t>> all;
  for (uint32_t row = 0; row < features.count(); ++row) {
    all.emplace_back(squared_distance(features[row], query, features.width()), row);
  }
  std::vector<uint32_t> rows(std::min(count, features.count()));
  std::partial_sort(all.begin(), all.begin() + std::ssize(rows), all.end());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = all[i].second;
  return rows;
}

inline std::vector<uint32_t> rows_of(const search::Keys& keys) {
  std::vector<uint32_t> rows(keys.size());
  std::ranges::transform(keys, rows.begin(), search::row_of);
  return rows;
}

inline double share_found(const std::vector<uint32_t>& wanted, const search::Keys& found) {
  const auto is_found = [&](uint32_t row) {
    return std::ranges::find(found, row, search::row_of) != found.end();
  };
  return static_cast<double>(std::ranges::count_if(wanted, is_found)) /
         static_cast<double>(wanted.size());
}

}  // namespace rectifier::test
