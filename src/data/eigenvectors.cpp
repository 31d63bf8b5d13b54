#include "data/eigenvectors.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace rectifier::data {
namespace {

using Matrix = std::vector<std::vector<double>>;

constexpr int sweeps = 12;

/// One step of Jacobi's method: the smallest rotation that makes matrix[p][q] zero.
void rotate(Matrix& matrix, std::vector<Eigenvector>& found, size_t p, size_t q) {
  if (matrix[p][q] == 0) return;
  const double angle = std::atan(2 * matrix[p][q] / (matrix[p][p] - matrix[q][q])) / 2;
  const auto turn = [cos = std::cos(angle), sin = std::sin(angle)](double& a, double& b) {
    const double turned = cos * a + sin * b;
    b = cos * b - sin * a;
    a = turned;
  };
  for (size_t k = 0; k < matrix.size(); ++k) turn(matrix[p][k], matrix[q][k]);
  for (size_t k = 0; k < matrix.size(); ++k) {
    turn(matrix[k][p], matrix[k][q]);
    turn(found[p].direction[k], found[q].direction[k]);
  }
}

}  // namespace

std::vector<Eigenvector> eigenvectors(Matrix matrix) {
  const size_t size = matrix.size();
  std::vector<Eigenvector> found(size, {0, std::vector<double>(size)});
  for (size_t i = 0; i < size; ++i) found[i].direction[i] = 1;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (size_t p = 0; p < size; ++p) {
      for (size_t q = p + 1; q < size; ++q) rotate(matrix, found, p, q);
    }
  }
  for (size_t i = 0; i < size; ++i) {
    found[i].value = matrix[i][i];
    std::vector<double>& direction = found[i].direction;
    if (direction[0] < 0) std::ranges::transform(direction, direction.begin(), std::negate());
  }
  std::ranges::stable_sort(found, std::greater(), &Eigenvector::value);
  return found;
}

}  // namespace rectifier::data
