#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "model/network.h"
#include "reproduce/findings.h"
#include "reproduce/measures.h"
#include "reproduce/statistics.h"
#include "reproduce/theory.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"
#include "support/toy_data.h"

namespace rectifier::reproduce {
namespace {

using testing::HasSubstr;
using testing::Pair;
using testing::UnorderedElementsAre;
using Numbers = std::vector<double>;

const std::string two_variants = R"(
target_error = 0.25
[recipe]
model = "prelu-tiny"
[[variant]]
name = "a"
[[variant]]
name = "b"
)";

Experiment parse(const std::string& text, bool full = false,
                 const std::vector<std::string>& settings = {}) {
  const test::TemporaryFolder folder;
  test::write_text(folder / "mine.toml", text);
  return load_experiment(folder / "mine.toml", full, settings);
}

TEST(Experiments, LaterKeysWin) {
  const std::string text = R"(
[recipe]
model = "alexnet"
epochs = 90
lr = 0.1
[small]
epochs = 9
width = 0.25
[[variant]]
name = "a"
width = 0.5
full = { lr = 0.2 }
)";
  const auto model = Pair("model", "\"alexnet\"");
  EXPECT_THAT(
      parse(text).variants[0].keys,
      UnorderedElementsAre(model, Pair("epochs", "9"), Pair("lr", "0.1"), Pair("width", "0.5")));
  EXPECT_THAT(
      parse(text, true, {"width=2"}).variants[0].keys,
      UnorderedElementsAre(model, Pair("epochs", "90"), Pair("lr", "0.2"), Pair("width", "2")));
}

TEST(Experiments, RefuseWhatCannotBeMeant) {
  const std::string claim = "[[claim]]\ntext = 'x'\nof = 'a'\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"epoch = 3", "epochs"},
      {"seed = 3", "leave out 'seed'"},
      {"full = { widht = 1 }", "width"},
      {"lr = 1\nrates = [1, 2]", "'lr' would do nothing beside 'rates'"},
      {"[[variant]]\nname = 'a'", "cannot be called 'a'"},
      {"[[variant]]\nname = '../up'", "cannot be called '../up'"},
      {"[[variant]]\nname = 'c'\nof = 'bb'", "line 11"},
      {"[[variant]]\nname = 'c'\nof = 'b'\nepochs = 1", "epochs"},
      {claim, "no range"},
      {claim + "above = 1\nbelow = 0", "no range"},
      {claim + "above = 0\nminus = 'b'\nover = 'b'", "keep one"},
      {claim + "above = 0\nmeasure = 'time'", "add 'over'"},
      {claim + "above = 0\nmeasure = 'gradient_fall'", "signal = true"}};
  for (const auto& [ending, reason] : cases) {
    EXPECT_THAT(test::refusal([&] { parse(two_variants + ending); }), HasSubstr(reason)) << ending;
  }
  EXPECT_THAT(test::refusal([] { parse("format = 2"); }), HasSubstr("later Rectifier"));
  EXPECT_THAT(test::refusal([] { parse(""); }), HasSubstr("0 variants"));
  EXPECT_THAT(test::refusal([] { load_experiment("prelo"); }), HasSubstr("prelu"));
}

TEST(Statistics, CriticalValuesAreThoseOfTheTables) {
  for (const auto& [freedom, t] :
       {std::pair(1, 12.706), {2, 4.303}, {4, 2.776}, {30, 2.042}, {120, 1.980}}) {
    EXPECT_NEAR(critical_t(freedom), t, 1e-3);
  }
}

TEST(Statistics, IntervalsHoldTheTruthNineteenTimesInTwenty) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  int held = 0;
  for (int trial = 0; trial < 200; ++trial) {
    Numbers first(4);
    Numbers second(1 + trial % 5);
    for (double& value : first) value = 7 + normal(random);
    for (double& value : second) value = 2 + normal(random);
    const Interval range = difference(first, second).interval.value();
    held += range.low < 5 && 5 < range.high ? 1 : 0;
  }
  EXPECT_NEAR(held, 190, 8);
}

TEST(Measures, StepsLieOnTheLineBetweenEpochsMiddles) {
  const Outcome outcome{.epoch_steps = 100, .chance_error = 0.9, .train_error = {0.5, 0.3, 0.1}};
  EXPECT_DOUBLE_EQ(steps_to(outcome, 0.7)->value, 25);
  EXPECT_DOUBLE_EQ(steps_to(outcome, 0.25)->value, 175);
  EXPECT_FALSE(steps_to(outcome, 0.1)->at_least);
  EXPECT_TRUE(steps_to(outcome, 0.05)->at_least);
}

/// A claim about a less b, given each seed's error, which is also that of its one epoch.
ClaimResult judged(const std::string& keys, const Numbers& a, const Numbers& b) {
  const Experiment experiment = parse(two_variants + "[[claim]]\ntext = 'x'\nof = 'a'\n" + keys);
  Findings findings{.experiment = experiment, .timings = {Outcome()}};
  for (const Numbers& errors : {a, b}) {
    std::vector<Outcome>& outcomes = findings.variants.emplace_back().by_seed;
    for (const double error : errors) {
      outcomes.push_back({.diverged = std::isnan(error),
                          .epoch_steps = 100,
                          .chance_error = 0.9,
                          .train_error = {error},
                          .top1_error = error});
    }
  }
  return judge(findings, 0);
}

TEST(Verdicts, FollowFromTheWholeInterval) {
  const std::string worse = "minus = 'b'\nabove = 0";
  const Numbers high{0.30, 0.31, 0.32};
  const Numbers low{0.20, 0.21, 0.22};
  // 10 points, give or take 2.776 * 1 * sqrt(2 / 3).
  EXPECT_EQ(judged(worse, high, low).measured, "+10.00 points (+7.73 to +12.27)");
  EXPECT_EQ(judged(worse, high, low).verdict, "reproduced");
  EXPECT_EQ(judged(worse, low, high).verdict, "not reproduced");
  EXPECT_EQ(judged(worse, high, {0.29, 0.30, 0.31}).verdict, "within noise");
  EXPECT_EQ(judged(worse + "\nbelow = 0.11", high, low).verdict, "within noise");
  EXPECT_EQ(judged(worse, {0.3}, {0.2}).verdict, "undecided");
  EXPECT_EQ(judged(worse, {0.3, 0.31, NAN}, low).verdict, "undecided");
  EXPECT_EQ(judged("below = 0.12", {0.11}, {}).verdict, "reproduced");
  EXPECT_EQ(judged("over = 'b'\nabove = 1", high, {0, 0, 0}).verdict, "undecided");
}

TEST(Verdicts, ARunThatEndsBeforeTheTargetGivesOnlyABound) {
  const std::string ratio = "measure = 'steps'\nover = 'b'\n";
  const Numbers never{0.5, 0.5};
  const Numbers soon{0.01, 0.011};
  EXPECT_EQ(judged(ratio + "above = 1", never, soon).verdict, "reproduced");
  EXPECT_EQ(judged(ratio + "above = 4", never, soon).verdict, "within noise");
  EXPECT_EQ(judged(ratio + "above = 1.1", never, never).verdict, "within noise");
}

TEST(Theory, GivesThePapersWorkedExample) {
  const auto variances = [](const char* init) {
    const model::Graph graph =
        model::load_network("vgg13", {.init = model::parse_initialisation(init)}).graph;
    return beside_theory(graph, std::vector(graph.nodes.size(), LayerInfo{.signal = Signal{1, 1}}));
  };
  EXPECT_NEAR(variances("he-backward").front().backward.theory, 1, 1e-5);
  EXPECT_NEAR(variances("he-forward").back().forward.theory, 1, 1e-5);
  const Variance first = variances("0.01").front().backward;
  EXPECT_NEAR(1 / std::sqrt(first.theory), 1.7e4, 0.05e4);
  // Four pools, each of which passes on 1/4 of the gradients, 15/16 of them in place of 1/2.
  EXPECT_NEAR(first.allowed.high / first.theory, std::pow(15.0 / 32, 4), 1e-9);
}

}  // namespace
}  // namespace rectifier::reproduce
