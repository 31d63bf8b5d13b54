#include "search/order_loss.h"

#include <algorithm>
#include <limits>

#include "search/best.h"
#include "search/simd.h"

namespace rectifier::search {
namespace {

void subtract_targets(std::span<const float> distances, int64_t own, std::span<float> choices) {
  Best best(OrderLoss::neighbours);
  for (int64_t other = 0; other < std::ssize(distances); ++other) {
    if (other != own) best.offer(key_of(distances[other], other));
  }
  const Keys nearest = best.take();
  float sum = 0;
  for (int rank = 0; rank < std::ssize(nearest); ++rank) sum += OrderLoss::weight(rank);
  for (int rank = 0; rank < std::ssize(nearest); ++rank) {
    choices[row_of(nearest[rank])] -= OrderLoss::weight(rank) / sum;
  }
}

}  // namespace

Matrix OrderLoss::gradient(const Matrix& inputs, const Matrix& codes, ThreadPool& pool) const {
  const int64_t rows = codes.rows;
  if (rows < 2) return {rows, codes.columns};
  const Matrix truth = squared_distances(inputs.view(), pool);
  Matrix errors = squared_distances(codes.view(), pool);  // becomes the logits' gradient
  pool.parallel_for(rows, [&](int64_t row, int) {
    scale(errors[row], -sharpness / 2);
    errors[row][row] = std::numeric_limits<float>::lowest() / 2;
    routines().softmax(errors[row]);
    subtract_targets(truth[row], row, errors[row]);
  });
  // A pair's distance is in both rows' softmaxes, and moves code i along code j - code i.
  add_scaled(errors.values, 1, transposed(errors).values);
  const std::vector<float> ones(rows, 1);
  for (int64_t row = 0; row < rows; ++row) errors[row][row] -= dot(errors[row], ones);
  Matrix result = multiply(errors, codes.values, pool);
  scale(result.values, sharpness / static_cast<float>(rows));
  return result;
}

}  // namespace rectifier::search
