#include <fmt/format.h>

#include "data/workspace.h"

namespace rectifier::data {
namespace {

using Checks = Workspace;

TEST_F(Checks, ReportAPictureInTwoSplitsOrUnderTwoLabels) {
  write({{"train/a/1.png", png(1)},
         {"val/a/1.png", png(1)},
         {"train/a/2.png", png(2)},
         {"train/b/2.png", png(2)},
         {"train/b/3.bmp", contents_of(fixture("exact/rgb.bmp"))},
         {"test/b/3.png", contents_of(fixture("exact.png"))}});
  options.check_only = true;
  const Findings findings = prepare().findings();
  ASSERT_EQ(findings.duplicates.size(), 3);
  EXPECT_THAT(findings.duplicates[0].paths,
              ElementsAre(EndsWith("train/a/1.png"), EndsWith("val/a/1.png")));
  EXPECT_TRUE(findings.duplicates[0].across_splits && !findings.duplicates[0].across_labels);
  EXPECT_TRUE(findings.duplicates[1].across_labels && !findings.duplicates[1].across_splits);
  EXPECT_THAT(findings.notes, Contains(HasSubstr("2 duplicate pictures in more than one split")));
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(Checks, SkipUpToATenthOfTheImages) {
  fill("a", 9);
  fill("b", 9);
  write({{"a/empty.png", ""}, {"b/cut.png", png(1).substr(0, 150)}});
  for (int run = 0; run < 2; ++run) {
    const TrainingData data = prepare();
    EXPECT_THAT(data.findings().skipped,
                ElementsAre(Field(&Skipped::reason, "is empty"),
                            Field(&Skipped::reason, "is damaged or cut short")));
    EXPECT_EQ(data.training_images() + data.validation_images(), 18);
  }
  options.strict = true;
  EXPECT_THAT(refusal_of(), AllOf(HasSubstr("a/empty.png is empty"), HasSubstr("--strict")));
  options.strict = false;
  write("a/text.png", "text");
  EXPECT_THAT(refusal_of(), HasSubstr("3 of 21 images"));
  options.check_only = true;
  EXPECT_THAT(prepare().findings().obstacle, HasSubstr("over a tenth"));
}

TEST_F(Checks, StopWhereAWholeClassWouldGo) {
  fill("a", 30);
  write("b/1.psd", "8BPS");
  EXPECT_THAT(refusal_of(), HasSubstr("class 'b'"));
  for (const auto& entry : fs::directory_iterator(root / "a")) fs::resize_file(entry, 0);
  options.check_only = true;
  EXPECT_THAT(prepare().findings().obstacle, HasSubstr("class 'a'"));
}

TEST_F(Checks, RefuseSettingsThatContradictEachOther) {
  pictures({"a/1.png", "b/1.png"});
  options.augmentation = {.min_side = 5, .max_side = 12};
  EXPECT_THAT(refusal_of(), HasSubstr("6 x 6 does not fit"));
  options.augmentation = {.min_side = 12, .max_side = 8};
  EXPECT_THAT(refusal_of(), HasSubstr("smaller number first"));
}

}  // namespace
}  // namespace rectifier::data
