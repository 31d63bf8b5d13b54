#pragma once

#include <vector>

namespace rectifier::data {

struct Eigenvector {
  double value = 0;
  std::vector<double> direction;  ///< of length 1; its first element is not negative
};

/// Of a small symmetric matrix, the largest value first.
std::vector<Eigenvector> eigenvectors(std::vector<std::vector<double>> matrix);

}  // namespace rectifier::data
