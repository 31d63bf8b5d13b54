#include "train/regression.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <span>
#include <utility>

#include "base/shape.h"
#include "data/vectorise.h"

namespace rectifier::train {
namespace {

// The descent works on centred features whose mean squared length is 1.
constexpr int64_t batch = 64;
constexpr int64_t least_steps = 1000;
constexpr int64_t least_passes = 10;
constexpr float highest_rate = 8;
constexpr float momentum = 0.9F;
constexpr float bias_rate_factor = 0.05F;
constexpr float prior_variance = 20;  ///< of a weight

/// Classes are taken in tiles, with one number for each side by side, so that the loops over them
/// are vectors and the sums stay in registers.
constexpr int lanes = 16;
constexpr int rows_at_once = 4;
using Tile = std::array<float, lanes>;

/// The bias of the lanes past the last class, which then get no probability.
constexpr float absent = -1e30F;

/// sums[r] += factors[r * row_step + k * depth_step] * tiles[k] over k, for `rows_at_once` rows.
RECTIFIER_VECTORISE void add_products(Tile* __restrict sums, const float* __restrict factors,
                                      int64_t row_step, int64_t depth_step,
                                      std::span<const Tile> tiles) {
  // Left to itself, the compiler makes vectors along k.
  using Half = float __attribute__((vector_size(sizeof(Tile) / 2)));
  struct Halves {
    Half low;
    Half high;
  };
  std::array<Halves, rows_at_once> kept{};
  std::memcpy(kept.data(), sums, sizeof(kept));
  for (const Tile& tile : tiles) {
    Half low;
    Half high;
    std::memcpy(&low, tile.data(), sizeof(Half));
    std::memcpy(&high, &tile[lanes / 2], sizeof(Half));
#pragma GCC unroll 4
    for (int row = 0; row < rows_at_once; ++row) {
      kept[row].low += factors[row * row_step] * low;
      kept[row].high += factors[row * row_step] * high;
    }
    factors += depth_step;
  }
  std::memcpy(sums, kept.data(), sizeof(kept));
}

/// e^x for x up to 0, within 4e-6 of itself, in a form that the compiler vectorises.
inline float exponential(float x) {
  constexpr float rounder = 0x1.8p23F;  // leaves a whole number in the sum's lowest bits
  const float power = x * std::numbers::log2e_v<float>;
  const float shifted = power + rounder;
  const float rest = (power - (shifted - rounder)) * std::numbers::ln2_v<float>;
  const float series =
      1 + rest * (1 + rest * (0.5F + rest * (1 / 6.0F + rest * (1 / 24.0F + rest / 120))));
  const float result =
      series * std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(result) & (x < -60 ? 0U : ~0U));
}

/// Over one image's scores, whose tiles lie `batch` apart.
RECTIFIER_VECTORISE void softmax(Tile* scores, int64_t tiles) {
  Tile peaks = scores[0];
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int lane = 0; lane < lanes; ++lane) {
      peaks[lane] = std::max(peaks[lane], scores[tile * batch][lane]);
    }
  }
  const float peak = std::ranges::max(peaks);
  Tile sums{};
  for (int64_t tile = 0; tile < tiles; ++tile) {
    Tile& own = scores[tile * batch];
#pragma GCC unroll 1
    for (int lane = 0; lane < lanes; ++lane)
      sums[lane] += own[lane] = exponential(own[lane] - peak);
  }
  const float share = 1 / std::accumulate(sums.begin(), sums.end(), 0.0F);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (float& score : scores[tile * batch]) score *= share;
  }
}

/// to = keep * to + factor * from
RECTIFIER_VECTORISE void blend(float* __restrict to, float keep, const float* __restrict from,
                               float factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = keep * to[i] + factor * from[i];
}

double squared_length(const float* numbers, int64_t count) {
  return std::transform_reduce(numbers, numbers + count, numbers, 0.0);
}

class Descent {
 public:
  Descent(LabelledFeatures features, ThreadPool& pool)
      : rows_(std::move(features.rows)),
        labels_(std::move(features.labels)),
        width_(features.width),
        depth_(round_up<int64_t>(width_, rows_at_once)),
        classes_(features.classes),
        tiles_(divide_up<int64_t>(classes_, lanes)),
        pool_(pool),
        mean_(width_),
        inputs_(batch * depth_),
        weights_(tiles_ * depth_),
        velocities_(weights_.size()),
        bias_(tiles_),
        probabilities_(tiles_ * batch) {
    std::fill(bias_.back().begin() + (classes_ - 1) % lanes + 1, bias_.back().end(), absent);
    standardise();
  }

  int64_t images() const { return std::ssize(labels_); }

  /// On the `batch` rows from `first` on, which wrap around.
  void step(int64_t first, float rate) {
    const int64_t count = std::min(batch, images());
    predict(first, count);
    for (int64_t i = 0; i < count; ++i) probability(i, labels_[(first + i) % images()]) -= 1;
    const float share = 1 / static_cast<float>(count);
    for (float& input : inputs_) input *= share;
    const float penalty = 1 / (prior_variance * static_cast<float>(images()));
    pool_.parallel_for(tiles_, [&](int64_t tile, int /*worker*/) {
      const auto errors = std::span(probabilities_).subspan(tile * batch, count);
      float* weights = weights_[tile * depth_].data();
      Tile* velocity = &velocities_[tile * depth_];
      blend(velocity->data(), momentum, weights, penalty, depth_ * lanes);
      for (int64_t k = 0; k < depth_; k += rows_at_once) {
        add_products(velocity + k, &inputs_[k], 1, depth_, errors);
      }
      blend(weights, 1, velocity->data(), -rate, depth_ * lanes);
      const float factor = rate * bias_rate_factor * share;
      Tile bias = bias_[tile];
      for (const Tile& error : errors) {
        for (int lane = 0; lane < lanes; ++lane) bias[lane] -= factor * error[lane];
      }
      bias_[tile] = bias;
    });
  }

  /// For the features as they were given.
  FittedClassifier result() {
    FittedClassifier fitted{std::vector<float>(classes_ * width_), std::vector<float>(classes_)};
    for (int64_t first = 0; first < images(); first += batch) {
      const int64_t count = std::min(batch, images() - first);
      predict(first, count);
      for (int64_t i = 0; i < count; ++i) {
        const float right = probability(i, labels_[first + i]);
        int rank = 0;
        for (int64_t tile = 0; tile < tiles_; ++tile) {
          for (const float other : probabilities_[tile * batch + i]) rank += other > right ? 1 : 0;
        }
        fitted.totals.add(-std::log(std::max(right, 1e-30F)), rank, 0);
      }
    }
    for (int64_t label = 0; label < classes_; ++label) {
      float* weights = &fitted.weights[label * width_];
      for (int64_t k = 0; k < width_; ++k) {
        weights[k] = scale_ * weights_[label / lanes * depth_ + k][label % lanes];
      }
      fitted.bias[label] = bias_[label / lanes][label % lanes] -
                           std::inner_product(mean_.begin(), mean_.end(), weights, 0.0F);
    }
    return fitted;
  }

 private:
  float* row(int64_t index) { return &rows_[index % images() * width_]; }

  float& probability(int64_t image, int64_t label) {
    return probabilities_[label / lanes * batch + image][label % lanes];
  }

  void standardise() {
    const auto count = static_cast<float>(images());
    for (int64_t i = 0; i < images(); ++i) blend(mean_.data(), 1, row(i), 1 / count, width_);
    for (int64_t i = 0; i < images(); ++i) blend(row(i), 1, mean_.data(), -1, width_);
    const double power = squared_length(rows_.data(), images() * width_) / count;
    // Rows that differ only by rounding say nothing.
    const bool vary = power > 1e-9 * squared_length(mean_.data(), width_);
    scale_ = vary ? static_cast<float>(1 / std::sqrt(power)) : 0;
    for (float& value : rows_) value *= scale_;
  }

  /// Leaves the rows in inputs_, and their probabilities in probabilities_.
  void predict(int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) std::copy_n(row(first + i), width_, &inputs_[i * depth_]);
    pool_.parallel_for(tiles_, [&](int64_t tile, int /*worker*/) {
      Tile* scores = &probabilities_[tile * batch];
      std::fill_n(scores, batch, bias_[tile]);
      for (int64_t i = 0; i < count; i += rows_at_once) {
        add_products(scores + i, &inputs_[i * depth_], depth_, 1,
                     std::span(weights_).subspan(tile * depth_, depth_));
      }
    });
    pool_.parallel_for(count, [&](int64_t i, int) { softmax(&probabilities_[i], tiles_); });
  }

  std::vector<float> rows_;
  std::vector<int> labels_;
  int64_t width_;
  int64_t depth_;  ///< the width, filled up with zeros
  int64_t classes_;
  int64_t tiles_;
  ThreadPool& pool_;
  std::vector<float> mean_;
  float scale_ = 0;
  std::vector<float> inputs_;  // batch x depth
  std::vector<Tile> weights_;  // tiles x depth
  std::vector<Tile> velocities_;
  std::vector<Tile> bias_;
  std::vector<Tile> probabilities_;  // tiles x batch
};

}  // namespace

FittedClassifier fit_classifier(LabelledFeatures features, ThreadPool& pool,
                                FunctionRef<void()> between_steps) {
  Descent descent(std::move(features), pool);
  const int64_t steps = std::max(least_steps, least_passes * divide_up(descent.images(), batch));
  for (int64_t step = 0; step < steps; ++step) {
    const float left = 1 - static_cast<float>(step) / static_cast<float>(steps);
    descent.step(step * batch, highest_rate * left);
    between_steps();
  }
  return descent.result();
}

}  // namespace rectifier::train
