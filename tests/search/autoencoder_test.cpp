#include "search/autoencoder.h"

#include <gmock/gmock.h>

#include "search/nearest.h"
#include "search/order_loss.h"
#include "search/samples.h"

namespace rectifier::search {
namespace {

Encoder trained(const Features& features, int bits, ThreadPool& pool) {
  return train_encoder(features, bits, pool, [](int64_t, int64_t) {});
}

double order_loss(const Matrix& inputs, const Matrix& codes, double sharpness) {
  double loss = 0;
  for (int64_t row = 0; row < codes.rows; ++row) {
    const auto logit = [&](int64_t other) {
      return -sharpness / 2 *
             test::squared_distance(codes[row].data(), codes[other].data(), codes.columns);
    };
    double powers = 0;
    for (int64_t other = 0; other < codes.rows; ++other) {
      powers += other == row ? 0 : std::exp(logit(other));
    }
    const auto nearest =
        test::truly_nearest(inputs.view(), inputs[row].data(), OrderLoss::neighbours + 1);
    double weights = 0;
    double sum = 0;
    for (int rank = 0; rank + 1 < std::ssize(nearest); ++rank) {
      weights += OrderLoss::weight(rank);
      sum += OrderLoss::weight(rank) * (std::log(powers) - logit(nearest[rank + 1]));
    }
    loss += sum / weights / static_cast<double>(codes.rows);
  }
  return loss;
}

TEST(OrderLoss, GradientEqualsFiniteDifferences) {
  ThreadPool pool(2);
  for (const int rows : {3, 14}) {
    const Matrix inputs = test::noise(rows, 5, 1);
    const Matrix codes = test::noise(rows, 4, 2);
    const Matrix gradient = OrderLoss{0.7F}.gradient(inputs, codes, pool);
    for (size_t i = 0; i < codes.values.size(); ++i) {
      const auto loss_at = [&](float step) {
        Matrix moved = codes;
        moved.values[i] += step;
        return order_loss(inputs, moved, 0.7);
      };
      EXPECT_NEAR(gradient.values[i], (loss_at(0.01F) - loss_at(-0.01F)) / 0.02, 1e-4);
    }
  }
}

TEST(PrincipalAxes, SpanTheWidestDirectionsAndAreZeroBeyondTheRank) {
  ThreadPool pool(1);
  Matrix samples = test::noise(200, 9, 3);
  const std::array<float, 9> spread{0, 1, 0, 0, 30, 0, 0, 6, 0};
  for (size_t i = 0; i < samples.values.size(); ++i) samples.values[i] *= spread[i % 9];
  RandomStream random(1, Purpose::weights, 0);
  const Matrix axes = transposed(principal_axes(samples, 5, random, pool));
  EXPECT_NEAR(std::abs(axes[0][4]), 1, 0.01);
  EXPECT_NEAR(std::abs(axes[1][7]), 1, 0.01);
  EXPECT_NEAR(std::abs(axes[2][1]), 1, 0.01);
  EXPECT_EQ(dot(axes[3], axes[3]) + dot(axes[4], axes[4]), 0);
}

/// Of the 10 nearest neighbours, in a shortlist.
double recall(const Encoder& encoder, const Features& rows, const Features& queries,
              int64_t shortlist, ThreadPool& pool) {
  const int words = words_for(encoder.shape.bits);
  const std::vector<uint32_t> groups = group_codes(encode(encoder, rows, pool), words);
  const auto found = nearest_by_codes({rows, {groups, rows.count(), words}, encoder}, queries, 10,
                                      shortlist, pool);
  const auto truth = nearest_exactly(rows, queries, 10, pool);
  double sum = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    sum += test::share_found(test::rows_of(truth[i]), found[i]);
  }
  return sum / static_cast<double>(found.size());
}

Encoder random_projections(const Features& rows, int bits) {
  const EncoderShape shape{rows.width(), rows.width(), 1, bits};
  std::vector<float> weights = mean_of(rows);
  for (int64_t i = 0; i < shape.axes * shape.axes; ++i) {
    weights.push_back(i % (shape.axes + 1) == 0 ? 1 : 0);
  }
  std::ranges::copy(test::noise(shape.axes, bits, 4).values, std::back_inserter(weights));
  weights.resize(shape.weights());
  return {shape, model::Values::own(weights)};
}

TEST(Autoencoder, KeepsTheNeighboursOfNewRowsBetterThanRandomProjections) {
  ThreadPool pool(2);
  const Matrix rows = test::clusters(3000, 24, 5, 5);
  const Matrix queries = test::clusters(200, 24, 5, 6);
  const Encoder encoder = trained(rows.view(), 32, pool);
  EXPECT_GT(
      recall(encoder, rows.view(), queries.view(), 50, pool),
      1.4 * recall(random_projections(rows.view(), 32), rows.view(), queries.view(), 50, pool));

  const std::vector<uint32_t> groups = group_codes(encode(encoder, rows.view(), pool), 1);
  const Shortlist chosen =
      choose_shortlist({rows.view(), {groups, 3000, 1}, encoder}, rows.view().part(0, 256), pool);
  EXPECT_LT(chosen.length, 1000);
  EXPECT_GE(recall(encoder, rows.view(), queries.view(), chosen.length, pool), 0.95);
}

TEST(Autoencoder, TakesAnyNumberOfRowsOfAnyWidthAndScale) {
  ThreadPool pool(2);
  for (const auto [count, width, bits] :
       {std::array{1, 5, 28}, {2, 1, 1024}, {9, 600, 100}, {40, 3, 256}}) {
    for (const float size : {0.0F, 1e-12F, 1e12F}) {
      Matrix rows = test::noise(count, width, 7);
      scale(rows.values, size);
      const Encoder encoder = trained(rows.view(), bits, pool);
      ASSERT_EQ(std::ssize(encoder.weights.numbers), encoder.shape.weights());
      EXPECT_TRUE(std::ranges::all_of(encoder.weights.numbers,
                                      [](float value) { return std::isfinite(value); }));
      const std::vector<uint32_t> codes = encode(encoder, rows.view(), pool);
      const std::vector<uint32_t> last = encode(encoder, rows.view().part(count - 1, 1), pool);
      EXPECT_THAT(std::span(codes).last(last.size()), testing::ElementsAreArray(last));
      EXPECT_EQ(std::equal(last.begin(), last.end(), codes.begin()), count == 1 || size == 0);
      if (bits % 32 != 0) {
        EXPECT_EQ(last.back() >> bits % 32, 0U);
      }
    }
  }
}

TEST(Autoencoder, GivesTheSameEncoderEachTime) {
  const Matrix rows = test::clusters(400, 20, 3, 8);
  ThreadPool pool(3);
  const Encoder first = trained(rows.view(), 64, pool);
  const Encoder second = trained(rows.view(), 64, pool);
  EXPECT_TRUE(std::ranges::equal(first.weights.numbers, second.weights.numbers));
}

}  // namespace
}  // namespace rectifier::search
