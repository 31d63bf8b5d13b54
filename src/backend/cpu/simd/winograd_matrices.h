#pragma once

#include <array>
#include <utility>

// The matrices of F(m, r), worked out at compile time from the interpolation points:
//   y = A^T [(G g) * (B^T d)]     and, for the weight gradient,     dg = G^T [(A dy) * (B^T d)].
// There are m + r - 1 points: pairs +p, -p, then 0 if the count is even, then infinity. Within a
// pair the second row is the first with its odd entries negated, which halves the arithmetic.
namespace rectifier::backend::cpu::winograd {

template <int rows, int columns>
using Matrix = std::array<std::array<double, columns>, rows>;

constexpr int pair_count(int points) { return (points - 1) / 2; }

/// The finite points. They were searched, in sixteenths, for the least growth of rounding errors.
template <int points>
constexpr std::array<double, points - 1> finite_points() {
  static_assert(points >= 4 && points <= 9);
  constexpr std::array<std::array<double, 4>, 6> by_count{{{1},
                                                           {0.375, 1.25},
                                                           {0.625, 1.5},
                                                           {0.3125, 0.875, 1.75},
                                                           {0.5, 1, 2},
                                                           {0.25, 0.6875, 1.125, 2.25}}};
  constexpr std::array<double, 4> pairs = by_count[points - 4];
  std::array<double, points - 1> result{};
  for (int i = 0; i < 2 * pair_count(points); ++i) result[i] = (i % 2 == 0 ? 1 : -1) * pairs[i / 2];
  return result;
}

/// The product of (x - p) over the finite points but the one at `skipped`, lowest power first.
template <int points>
constexpr std::array<double, points> node_polynomial(int skipped) {
  std::array<double, points> result{1};
  for (int i = 0; i < points - 1; ++i) {
    if (i == skipped) continue;
    for (int power = points - 1; power >= 0; --power) {
      result[power] =
          (power > 0 ? result[power - 1] : 0) - finite_points<points>()[i] * result[power];
    }
  }
  return result;
}

template <int points, int columns>
constexpr Matrix<points, columns> mirror_pairs(Matrix<points, columns> matrix) {
  for (int row = 0; row < 2 * pair_count(points); row += 2) {
    for (int j = 0; j < columns; ++j) matrix[row + 1][j] = (j % 2 == 0 ? 1 : -1) * matrix[row][j];
  }
  return matrix;
}

/// A, which evaluates a polynomial with `terms` coefficients at each point.
template <int points, int terms>
constexpr Matrix<points, terms> evaluation() {
  Matrix<points, terms> matrix{};
  for (int row = 0; row < points - 1; ++row) {
    double power = 1;
    for (double& entry : matrix[row]) {
      entry = power;
      power *= finite_points<points>()[row];
    }
  }
  matrix[points - 1][terms - 1] = 1;
  return matrix;
}

/// G: evaluation, over the denominators of Lagrange's basis.
template <int points, int taps>
constexpr Matrix<points, taps> filter_transform() {
  Matrix<points, taps> matrix = evaluation<points, taps>();
  constexpr auto at = finite_points<points>();
  for (int row = 0; row < points - 1; ++row) {
    for (int other = 0; other < points - 1; ++other) {
      if (other == row) continue;
      for (double& entry : matrix[row]) entry /= at[row] - at[other];
    }
  }
  return mirror_pairs<points, taps>(matrix);
}

/// B^T: the numerators of Lagrange's basis. Where mirroring changes a row's sign, it changes that
/// of G's row too.
template <int points>
constexpr Matrix<points, points> input_transform() {
  Matrix<points, points> matrix{};
  for (int row = 0; row < points; ++row) matrix[row] = node_polynomial<points>(row);
  return mirror_pairs<points, points>(matrix);
}

/// A sum of multiples of the values at some places. It has no zero factor, and starts with a factor
/// of 1 if it has one.
struct Terms {
  int count = 0;
  std::array<int, 9> places{};
  std::array<float, 9> factors{};

  constexpr void add(int place, double factor) {
    if (factor == 0) return;
    places[count] = place;
    factors[count] = static_cast<float>(factor);
    if (factor == 1) {
      std::swap(places[0], places[count]);
      std::swap(factors[0], factors[count]);
    }
    ++count;
  }
};

constexpr Terms row_terms(const auto& row, int first = 0, int step = 1) {
  Terms terms;
  for (int j = first; j < std::ssize(row); j += step) terms.add(j, row[j]);
  return terms;
}

/// Over values in which each pair's sum and difference have taken its two places.
constexpr Terms column_terms(const auto& matrix, int column) {
  const auto points = static_cast<int>(matrix.size());
  Terms terms;
  for (int row = 2 * pair_count(points); row < points; ++row) terms.add(row, matrix[row][column]);
  for (int row = 0; row < 2 * pair_count(points); row += 2)
    terms.add(row + column % 2, matrix[row][column]);
  return terms;
}

}  // namespace rectifier::backend::cpu::winograd
