#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "report/chart.h"
#include "report/run_report.h"

namespace rectifier::report {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST(Chart, TicksAreRoundAndCoverTheRange) {
  EXPECT_DOUBLE_EQ(tick_step(2.3, 6), 0.5);
  EXPECT_DOUBLE_EQ(tick_step(100, 10), 10);
  EXPECT_DOUBLE_EQ(tick_step(0.011, 6), 0.002);
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const double range = std::exp(std::uniform_real_distribution(-20.0, 20.0)(random));
    const double steps = range / tick_step(range, 6);
    EXPECT_LE(steps, 6.000001);
    EXPECT_GT(steps, 6 / 2.5);
  }
}

TEST(Chart, PlacesValuesInProportion) {
  // The plot spans x from 52 to 446, and y from 212 for 0 up to 14 for the top tick, here 6.
  EXPECT_THAT(draw({"Loss", "", {{"training", {6, 3, 0}}}}),
              HasSubstr(R"(points="52.0,14.0 249.0,113.0 446.0,212.0")"));
}

TEST(Chart, OnePointOrAllZerosStillDraw) {
  for (const std::vector<double>& values : {std::vector{0.5}, std::vector{0.0, 0.0}}) {
    const std::string svg = draw({"Error", "%", {{"training", values}}});
    EXPECT_THAT(svg, HasSubstr("<circle"));
    EXPECT_THAT(svg, Not(ContainsRegex("nan|inf")));
  }
}

TEST(RunReport, ShowsTheBestEpochsFigures) {
  const std::vector<Epoch> history{{1, 0.1, 2, 0.5, Scores{10, 1.5, 0.125, 0.02, 0.8}},
                                   {2, 0.1, 1, 0.3, Scores{10, 1.7, 0.25, 0.03, 0.7}}};
  const std::string html = run_report({.history = history, .epochs = 5, .best_epoch = 1});
  EXPECT_THAT(html, HasSubstr("Validation accuracy</dt><dd>87.50%"));
  EXPECT_THAT(html, HasSubstr("Top-5 accuracy</dt><dd>98.00%"));
  EXPECT_THAT(html, HasSubstr("2 of 5"));
  EXPECT_THAT(html, Not(ContainsRegex("src=|href=|url\\(|<script|https?:")));
}

TEST(RunReport, NeedsNeitherEpochsNorValidation) {
  EXPECT_THAT(run_report({}), HasSubstr("No epoch has ended"));
  const std::vector<Epoch> history{{1, 0.1, 2, 0.5}};
  const std::string html = run_report({.history = history, .epochs = 1, .best_epoch = 1});
  EXPECT_THAT(html, HasSubstr("<svg"));
  EXPECT_THAT(html, Not(HasSubstr("Validation accuracy")));
}

TEST(RunReport, UsersTextStaysText) {
  const std::string text = "</title><b>\"R&D\" 猫";
  const std::string html =
      run_report({.title = text, .summary = text, .warnings = {text}, .settings = text});
  EXPECT_THAT(html, Not(HasSubstr("<b>")));
  EXPECT_THAT(html, HasSubstr("&#60;/title&#62;&#60;b&#62;&#34;R&#38;D&#34; 猫"));
}

}  // namespace
}  // namespace rectifier::report
