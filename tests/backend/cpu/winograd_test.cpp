#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/bands.h"
#include "backend/cpu/simd/tiles.h"
#include "backend/reference/reference.h"
#include "base/random.h"
#include "support/convolution_trial.h"

namespace rectifier::backend::cpu {
namespace {

using test::ConvolutionData;
using test::Numbers;

/// Makes one value; `place` is its index, so that a draw can depend on its channel or pixel.
using Draw = std::function<double(RandomStream& random, size_t place)>;

double normal(RandomStream& random, size_t /*place*/) { return random.normal(); }
double rectified(RandomStream& random, size_t /*place*/) { return std::max(random.normal(), 0.0F); }
double sparse(RandomStream& random, size_t /*place*/) {
  return random.below(200) == 0 ? random.normal() : 0;
}
double zero(RandomStream& /*random*/, size_t /*place*/) { return 0; }
double uneven(RandomStream& random, size_t place) {
  return random.normal() * std::exp(random.normal()) *
         std::pow(2.0, static_cast<double>(place % 8));
}
Draw scaled(double factor) {
  return [factor](RandomStream& random, size_t /*place*/) { return factor * random.normal(); };
}

struct Kind {
  const char* name;
  Draw input, weights, output_gradient;
};

ConvolutionData make_data(int taps, Shape input, int outputs, int images, const Kind& kind) {
  const int pad = (taps - 1) / 2;
  const int shrink = taps - 1 - 2 * pad;
  ConvolutionData data{{ProductKind::convolution,
                        input,
                        {input.height - shrink, input.width - shrink, outputs},
                        taps,
                        1,
                        pad},
                       images};
  RandomStream random(5, Purpose::synthetic, taps);
  const auto fill = [&](Numbers& values, int64_t count, const Draw& draw) {
    for (int64_t i = 0; i < count; ++i) values.push_back(static_cast<float>(draw(random, i)));
  };
  fill(data.input, images * input.elements(), kind.input);
  fill(data.weights, data.product.weight_count(), kind.weights);
  fill(data.output_gradient, images * data.product.output.elements(), kind.output_gradient);
  return data;
}

/// Shapes that fill the blocks of the axis that the pass sums over, where the error is largest.
ConvolutionData deep_data(int taps, int pass, const Kind& kind) {
  if (pass == 2) return make_data(taps, {48, 48, 6}, 6, 6, kind);
  return make_data(taps, {24, 24, pass == 0 ? 128 : 4}, pass == 0 ? 4 : 128, 1, kind);
}

/// Calls `visit(back end, tile)` for each tile size with that many taps.
template <class Visit>
void for_each_tile(int taps, Precision precision, const Visit& visit) {
  ThreadPool pool(2);
  for (const TileRoutines& tile : tile_routines(best_isa())) {
    if (tile.taps != taps) continue;
    SCOPED_TRACE(testing::Message() << "F(" << tile.outputs << "," << taps << ")");
    visit(*make_backend(precision, pool,
                        {.winograd = Winograd::always, .tile_outputs = tile.outputs}),
          tile);
  }
}

std::vector<Kind> kinds_of_values() {
  return {{"normal", normal, normal, normal},
          {"rectified", rectified, normal, rectified},
          {"uneven", uneven, uneven, uneven},
          {"sparse", sparse, normal, sparse},
          {"zero", zero, normal, zero},
          {"large and small", scaled(1e25), scaled(1e-25), scaled(1e5)},
          {"small and large", scaled(1e-28), scaled(1e28), scaled(1e-2)}};
}

TEST(Winograd, ErrorIsAtMostOneAndAHalfTimesThatOfDirectBf16) {
  const auto reference = reference::make_backend();
  for (int taps = 2; taps <= 5; ++taps) {
    for (const Kind& kind : kinds_of_values()) {
      for (int pass = 0; pass < 3; ++pass) {
        const ConvolutionData data = deep_data(taps, pass, kind);
        const Numbers exact = run_pass(*reference, data, pass);
        const double allowed = 1.5 * test::l2_error(direct_bf16(*reference, data, pass), exact);
        for_each_tile(taps, Precision::mixed, [&](Backend& device, const TileRoutines& /*tile*/) {
          EXPECT_LE(test::l2_error(run_pass(device, data, pass), exact), allowed)
              << kind.name << " values, " << test::pass_names[pass];
        });
      }
    }
  }
}

TEST(Winograd, BandsKeepTheSameBoundAndPassNanAndInfinityOn) {
  const auto reference = reference::make_backend();
  const Draw constant = [](RandomStream& /*random*/, size_t /*place*/) { return -3.0; };
  std::vector<Kind> kinds = kinds_of_values();
  ThreadPool pool(2);
  for (const BandRoutines& band : band_routines(best_isa())) {
    const auto device = make_backend(Precision::mixed, pool,
                                     {.winograd = Winograd::always, .tile_outputs = band.outputs});
    for (const int channels : {3, usual_depth / band.taps / 2 * 2}) {
      SCOPED_TRACE(testing::Message() << band.taps << " taps, " << channels << " channels");
      const Shape input{12, 112, channels};
      for (const Kind& kind : kinds) {
        const ConvolutionData data = make_data(band.taps, input, 4, 1, kind);
        const Numbers exact = run_pass(*reference, data, 0);
        EXPECT_LE(test::l2_error(run_pass(*device, data, 0), exact),
                  1.5 * test::l2_error(direct_bf16(*reference, data, 0), exact))
            << kind.name;
      }
      ConvolutionData data = make_data(band.taps, input, 4, 1, {"", constant, constant, zero});
      EXPECT_LT(test::l2_error(run_pass(*device, data, 0), run_pass(*reference, data, 0)), 4e-3);
      for (const double bad :
           {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
        data.input[817] = bad;
        const Numbers exact = run_pass(*reference, data, 0);
        const Numbers actual = run_pass(*device, data, 0);
        for (size_t i = 0; i < exact.size(); ++i)
          ASSERT_TRUE(std::isfinite(exact[i]) || !std::isfinite(actual[i]));
      }
    }
  }
}

TEST(Winograd, NanAndInfinityReachEveryOutputThatTheyTouch) {
  const auto reference = reference::make_backend();
  for (const double bad :
       {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
    for (const auto operand :
         {&ConvolutionData::input, &ConvolutionData::weights, &ConvolutionData::output_gradient}) {
      ConvolutionData data = make_data(3, {9, 9, 20}, 20, 2, {"", normal, normal, normal});
      (data.*operand)[817] = bad;
      for (int pass = 0; pass < 3; ++pass) {
        const Numbers exact = run_pass(*reference, data, pass);
        for (const Precision precision : {Precision::mixed, Precision::fp32}) {
          for_each_tile(3, precision, [&](Backend& device, const TileRoutines& /*tile*/) {
            const Numbers actual = run_pass(device, data, pass);
            for (size_t i = 0; i < exact.size(); ++i) {
              ASSERT_TRUE(std::isfinite(exact[i]) || !std::isfinite(actual[i]))
                  << bad << " " << pass;
            }
          });
        }
      }
    }
  }
}

// The worst case of the bound on the 32-bit sums: parallel vectors with equal elements.
TEST(Winograd, ConstantOperandsDoNotOverflow) {
  const auto reference = reference::make_backend();
  const Draw constant = [](RandomStream& /*random*/, size_t /*place*/) { return -3.0; };
  for (int pass = 0; pass < 3; ++pass) {
    const ConvolutionData data = deep_data(3, pass, {"", constant, constant, constant});
    const Numbers exact = run_pass(*reference, data, pass);
    for_each_tile(3, Precision::mixed, [&](Backend& device, const TileRoutines& /*tile*/) {
      EXPECT_LT(test::l2_error(run_pass(device, data, pass), exact), 4e-3);
    });
  }
}

TEST(Winograd, RandomShapesAgreeWithTheReference) {
  const auto reference = reference::make_backend();
  RandomStream random(11, Purpose::synthetic, 0);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
  for (int round = 0; round < 40; ++round) {
    const int taps = 2 + round % 4;
    const int channels = round % 3 == 0 ? 150 : 40;
    const Shape input{1 + up_to(channels > 100 ? 7 : 30), 1 + up_to(channels > 100 ? 7 : 30),
                      up_to(channels)};
    const ConvolutionData data =
        make_data(taps, input, up_to(channels), up_to(4), {"", normal, normal, normal});
    const int pass = up_to(3) - 1;
    const Numbers exact = run_pass(*reference, data, pass);
    for_each_tile(taps, Precision::fp32, [&](Backend& device, const TileRoutines& /*tile*/) {
      EXPECT_LT(test::l2_error(run_pass(device, data, pass), exact), 1e-5) << "round " << round;
    });
  }
}

// Enough tiles for several rounds and shares of the weight gradient, and several batches of tiles.
TEST(Winograd, ManyTilesAgreeWithTheReference) {
  const auto reference = reference::make_backend();
  const ConvolutionData data = make_data(3, {150, 141, 3}, 5, 9, {"", normal, normal, normal});
  for (int pass = 0; pass < 3; ++pass) {
    const Numbers exact = run_pass(*reference, data, pass);
    for_each_tile(3, Precision::fp32, [&](Backend& device, const TileRoutines& /*tile*/) {
      EXPECT_LT(test::l2_error(run_pass(device, data, pass), exact), 1e-5);
    });
  }
}

}  // namespace
}  // namespace rectifier::backend::cpu
