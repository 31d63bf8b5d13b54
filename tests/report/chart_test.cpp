#include "report/chart.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

namespace rectifier::report {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string curve(const std::vector<double>& values, bool logarithmic = false) {
  return draw({.series = {{"", "blue", values}}, .logarithmic = logarithmic});
}

TEST(Chart, TicksAreRoundAndCoverTheRange) {
  EXPECT_DOUBLE_EQ(tick_step(2.3, 6), 0.5);
  EXPECT_DOUBLE_EQ(tick_step(100, 10), 10);
  EXPECT_DOUBLE_EQ(tick_step(0.011, 6), 0.002);
  EXPECT_THAT(Scale::covering(-3, 14, 5).ticks(), ElementsAre(-5, 0, 5, 10, 15));
  std::mt19937 random(1);
  const auto size = [&] { return std::exp(std::uniform_real_distribution(-20.0, 20.0)(random)); };
  for (int round = 0; round < 1000; ++round) {
    const double least = -size();
    const double most = size();
    const Scale scale = Scale::covering(least, most, 6);
    EXPECT_GE(scale.place(least), -1e-6);
    EXPECT_LE(scale.place(most), 100 + 1e-6);
    EXPECT_THAT(scale.ticks(), testing::Contains(0.0));
    EXPECT_THAT(scale.ticks().size(), testing::AllOf(testing::Ge(3), testing::Le(8)));
  }
}

TEST(Chart, PlacesValuesInProportion) {
  EXPECT_THAT(curve({6, 3, 0}), HasSubstr(R"(points="0.00,0.00 50.00,50.00 100.00,100.00 ")"));
  const std::string powers = curve({1e-6, 1e-5, 1e-2}, true);
  EXPECT_THAT(powers, HasSubstr(R"(points="0.00,100.00 50.00,75.00 100.00,0.00 ")"));
  EXPECT_THAT(powers, ContainsRegex(">1e-6<.*>1e-5<.*>1e-4<.*>0.001<.*>0.01<"));
}

TEST(Chart, BarsStartAtZero) {
  const Scale scale{-10, 30, 10};
  EXPECT_THAT(bar(scale, 20, "blue"), HasSubstr(R"(x="25.00%" width="50.00%")"));
  EXPECT_THAT(bar(scale, -4, "blue"), HasSubstr(R"(x="15.00%" width="10.00%")"));
}

TEST(Chart, DrawsWhateverItCanOfOddValues) {
  const std::vector<std::vector<double>> cases{
      {0.5}, {1, 0, 0}, {NAN, 2, INFINITY}, {1e-300, 1e30}};
  for (const bool logarithmic : {false, true}) {
    for (const std::vector<double>& values : cases) {
      EXPECT_THAT(curve(values, logarithmic), HasSubstr("<circle"));
      EXPECT_THAT(curve(values, logarithmic), Not(ContainsRegex("nan|inf")));
    }
    EXPECT_THAT(curve({0, 0}, logarithmic), Not(ContainsRegex("nan|inf")));
  }
}

}  // namespace
}  // namespace rectifier::report
