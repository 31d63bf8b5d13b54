#include "report/report.h"

#include <gmock/gmock.h>

#include "report/html.h"
#include "report/made_up.h"
#include "report/page_text.h"
#include "report/search_page.h"

namespace rectifier::report {
namespace {

using test::section_text;
using test::text_of;
using testing::HasSubstr;
using testing::Not;

constexpr size_t ten_megabytes = 10'000'000;

/// Of 10 cats, 20 dogs and 40 foxes, 1, 10 and 8 are taken for something else.
Report three_classes() {
  const Metrics metrics{
      .scores = {70, 0.5, 19.0 / 70, {}, 0.7},
      .top1_interval = {0.18, 0.39},
      .per_class = {{"cat", 10, 9, 12}, {"dog", 20, 10, 16}, {"fox", 40, 32, 42}, {"owl"}},
      .confusion = {
          {0, 0, 9}, {0, 1, 1}, {1, 1, 10}, {1, 2, 10}, {2, 0, 3}, {2, 1, 5}, {2, 2, 32}}};
  return {.model = "new", .metrics = metrics, .class_intervals = std::vector<Interval>(4)};
}

TEST(Report, ShowsTheBestEpochsFiguresWhileARunGoesOn) {
  const std::vector<Epoch> history{{1, 0.1, 2, 0.5, Scores{10, 1.5, 0.125, 0.02, 0.8}},
                                   {2, 0.1, 1, 0.3, Scores{10, 1.7, 0.25, 0.03, 0.7}}};
  const std::string text = text_of(render({.training = {history, 5, 1}}));
  EXPECT_THAT(text, HasSubstr("Validation accuracy 87.50% Top-5 accuracy 98.00%"));
  EXPECT_THAT(text, HasSubstr("2 of 5"));
}

TEST(Report, LeavesOutWhatDoesNotApply) {
  EXPECT_THAT(render({}), HasSubstr("No epoch has ended"));
  const std::vector<Epoch> history{{1, 0.1, 2, 0.5}};
  const std::string html = render({.training = {history, 1, 1}});
  EXPECT_THAT(test::sections_of(html), testing::ElementsAre("Curves"));
  EXPECT_THAT(html, Not(HasSubstr("accuracy")));
  EXPECT_THAT(test::sections_of(render(three_classes())),
              testing::ElementsAre("Classes", "Confusion"));
}

TEST(Report, SortsClassesAndPairs) {
  const std::string html = render(three_classes());
  EXPECT_THAT(text_of(html), HasSubstr("Accuracy 72.86% 95% interval 61.0–82.0%"));
  const std::string classes = section_text(html, "Classes");
  EXPECT_THAT(classes, HasSubstr("dog 50.0% 10 of 20 fox 20.0% 8 of 40 cat 10.0% 1 of 10 Prec"));
  EXPECT_THAT(classes, HasSubstr("dog 20 62.5% 50.0% 55.6%"));
  const std::string confusion = section_text(html, "Confusion");
  EXPECT_THAT(confusion, HasSubstr("cat 9 1 dog 10 10 fox 3 5 32 owl"));
  EXPECT_THAT(confusion, HasSubstr("dog fox 10 50.0% fox dog 5 12.5% fox cat 3 7.5% cat dog 1"));
}

TEST(Report, ComparesTwoModels) {
  Report report = three_classes();
  report.rival = {"old", *report.metrics, 2, 9};
  report.rival->metrics.per_class[0].correct = 10;
  report.rival->metrics.per_class[2].correct = 24;
  const std::string text = section_text(render(report), "Comparison");
  EXPECT_THAT(text, HasSubstr("fox +20.0 80.0% 60.0% dog 0.0 50.0% 50.0% cat −10.0 90.0% 100.0%"));
  // 7/72 ± 1.96 sqrt(12 - 49/72) / 72
  EXPECT_THAT(text, HasSubstr("+10.00 95% interval +0.56 to +18.88, so it is more than chance"));
  report.rival->wins = 5;
  EXPECT_THAT(section_text(render(report), "Comparison"), HasSubstr("may be chance"));
}

TEST(Report, UsersTextStaysText) {
  const std::string html = render(MadeUp(10, 3, true).report);
  EXPECT_THAT(html, Not(HasSubstr("<b>bold")));
  EXPECT_THAT(html, Not(HasSubstr("<img src=x")));
  EXPECT_THAT(html, HasSubstr("&#34;&#62;&#60;img src=x&#62;R&#38;D&#39;s"));
}

TEST(Report, ALongNameLosesItsMiddleAndNoLetterIsCutInTwo) {
  std::string cats;
  for (int i = 0; i < 33; ++i) cats += "猫";
  EXPECT_EQ(inline_name(cats + cats + cats), "<bdi>" + cats + "猫…" + cats + "</bdi>");
}

TEST(Report, PicturesAreInBase64) {
  // From RFC 4648.
  EXPECT_THAT(embed({"f"}), HasSubstr("base64,Zg==\""));
  EXPECT_THAT(embed({"fooba"}), HasSubstr("base64,Zm9vYmE=\""));
  EXPECT_THAT(embed({"foobar"}), HasSubstr("base64,Zm9vYmFy\""));
}

TEST(Report, StaysSmallWithVeryManyClassesAndEpochs) {
  MadeUp made(22'000, 20'000, true);
  for (ClassScore& score : made.report.metrics->per_class) score.name = std::string(300, '<');
  const std::string html = render(made.report);
  EXPECT_LT(html.size(), ten_megabytes / 3);
  EXPECT_THAT(html, HasSubstr("the hardest 1,000 classes"));
}

TEST(SearchPage, StopsShortOfTenMegabytesAndSaysSo) {
  const Picture picture{std::string(30'000, 'x'), "a.jpg"};
  const Query query{picture, "", std::vector(9, Match{picture})};
  SearchPage page;
  int added = 0;
  while (page.add(query)) ++added;
  const std::string html = page.render("", "", 1000);
  EXPECT_LT(html.size(), ten_megabytes);
  EXPECT_GT(html.size(), ten_megabytes * 0.8);
  EXPECT_THAT(html, HasSubstr("the first " + std::to_string(added) + " of 1,000 queries"));
}

}  // namespace
}  // namespace rectifier::report
