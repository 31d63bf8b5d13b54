#include <fmt/format.h>

#include <set>

#include "data/workspace.h"

namespace rectifier::data {
namespace {

std::map<std::string, Split> sides_of(const TrainingData& data) {
  std::map<std::string, Split> sides;
  for (const Item& item : data.dataset().items) sides[item.name] = item.split;
  return sides;
}

using Splits = Workspace;

TEST_F(Splits, HoldOutATenthAndAddingImagesMovesNoOldOne) {
  fill("a", 300);
  fill("b", 300);
  const auto before = sides_of(prepare());
  EXPECT_NEAR(prepare().validation_images(), 60, 22);  // three standard deviations
  fill("a", 100);
  fill("c", 100);
  options.view = {{4, 4}, {4, 4}};
  EXPECT_THAT(sides_of(prepare()), testing::IsSupersetOf(before));
}

TEST_F(Splits, GiveEveryClassBothSidesWhereItHasTwoImages) {
  for (int label = 1; label <= 40; ++label)
    fill(fmt::format("{:02}", label), label == 40 ? 100 : 1 + label % 4);
  const TrainingData data = prepare();
  for (const ClassCount& count : data.findings().counts) {
    EXPECT_GE(count.train, 1);
    EXPECT_EQ(count.validation > 0, count.train + count.validation > 1);
  }
  EXPECT_GE(data.findings().counts.back().validation, 5);
  EXPECT_EQ(data.findings().imbalance, data.findings().counts.back().train);
}

TEST_F(Splits, KeepCopiesOnOneSide) {
  for (int i = 0; i < 100; ++i) {
    write(fmt::format("{}/{}.png", i % 2, i), png(i));
    write(fmt::format("{}/{}_copy.png", i % 2, i), png(i));
    write(fmt::format("{}/{}_saved_again.png", i % 2, i), png(i) + "other bytes");
  }
  const TrainingData data = prepare();
  EXPECT_GT(data.validation_images(), 0);
  for (const auto sides = sides_of(data); const auto& [name, side] : sides) {
    EXPECT_EQ(side, sides.at(name.substr(0, name.find_first_of("_.")) + ".png")) << name;
  }
  EXPECT_THAT(data.findings().duplicates, IsEmpty());
}

TEST_F(Splits, KeepGroupsOnOneSide) {
  for (int i = 0; i < 240; ++i)
    pictures({fmt::format("{}/patient{}_{}.png", i % 7 % 2, i % 30, i)});
  for (const char* pattern : {"patient[0-9]+", "([0-9]+)_[0-9]+"}) {
    options.split.group = pattern;
    std::map<std::string, std::set<Split>> sides;
    for (const auto& [name, side] : sides_of(prepare()))
      sides[name.substr(2, name.find('_') - 2)].insert(side);
    EXPECT_THAT(sides, testing::Each(testing::Pair(testing::_, testing::SizeIs(1))));
    EXPECT_GT(prepare().validation_images(), 0);
  }
  options.split.group = "video";
  EXPECT_THAT(refusal_of(), HasSubstr("matches no image"));
  options.split.group = "*_";
  EXPECT_THAT(refusal_of(), HasSubstr("not a regular expression"));
  pictures({"given/train/a/1.png", "given/train/b/1.png", "given/val/a/1.png"});
  EXPECT_THAT(refusal_of("given"), HasSubstr("would do nothing"));
}

TEST_F(Splits, AreSavedAndUsedAgainWithAnyNames) {
  for (const char* name :
       {"=SUM(A1)", "a, \"b\"", "猫", "<b>", " -1", "'=x", "line\nbreak", "\xFF"})
    fill(name, 6);
  options.split.validation_share = 0.5;
  const TrainingData first = prepare();
  first.save_split(scratch / "split.csv");
  EXPECT_THAT(contents_of(scratch / "split.csv"),
              AllOf(HasSubstr("\n'=SUM(A1)/1000.png,'=SUM(A1),"), Not(HasSubstr("\n="))));
  options.split = {.file = scratch / "split.csv"};
  EXPECT_EQ(sides_of(prepare()), sides_of(first));

  const auto held_out = std::ranges::find(first.dataset().items, Split::validation, &Item::split);
  fs::copy(root / held_out->name, root / "猫/copy.png");
  pictures({"猫/new.png"});
  EXPECT_EQ(sides_of(prepare())["猫/copy.png"], Split::validation);
  EXPECT_EQ(sides_of(prepare())["猫/new.png"], Split::train);

  options.split.file = write(".other.csv", "path,split\nx.png,train\n");
  EXPECT_THAT(refusal_of(), HasSubstr("names none of the images"));
  options.split.file = write(".other.csv", "a,b\n");
  EXPECT_THAT(refusal_of(), HasSubstr("lacks the columns"));
}

TEST_F(Splits, OfARunChooseWhatEvaluationScores) {
  fill("set/a", 20);
  fill("set/b", 20);
  const TrainingData data = prepare("set");
  data.save_split(scratch / "split.csv");
  const auto scored = [&](const char* name) {
    return find_evaluation_set(root / name, {"a", "b"}, scratch / "split.csv", pool);
  };
  EXPECT_EQ(scored("set").items.size(), data.validation_images());
  EXPECT_THAT(scored("").notes, Contains(HasSubstr("the run's own validation images")));
  for (const Item& item : data.dataset().items) pictures({"set/" + item.name});
  EXPECT_EQ(scored("set").items.size(), 40);
  EXPECT_THAT(scored("set").notes, testing::Not(Contains(HasSubstr("flatters"))));
}

TEST_F(Splits, OfARunTellEvaluationOfTrainingImagesUnderOtherNames) {
  for (const char* folder : {"train/a", "train/b", "val/a", "val/b"}) fill(folder, 5);
  prepare().save_split(scratch / "split.csv");
  const auto notes = [&](const char* name) {
    return find_evaluation_set(root / name, {"a", "b"}, scratch / "split.csv", pool).notes;
  };
  EXPECT_THAT(notes("train"), Contains(HasSubstr("flatters")));
  EXPECT_THAT(notes("val"), testing::Not(Contains(HasSubstr("flatters"))));
}

TEST_F(Splits, TellAResumeWhatChanged) {
  fill("a", 10);
  fill("b", 10);
  write("a/broken.png", "");
  prepare().save_split(scratch / "split.csv");
  options.split = {.file = scratch / "split.csv", .resuming = true};
  write("a/1000.png", png(1000));
  fs::remove(root / "a/broken.png");
  EXPECT_EQ(refusal_of(), "not refused");
  write("a/1000.png", png(1));
  fs::remove(root / "a/1001.png");
  pictures({"b/x.png", "b/y.png"});
  EXPECT_THAT(refusal_of(), HasSubstr("2 images added (such as b/x.png), 1 image removed "
                                      "(a/1001.png), 1 image changed (a/1000.png)"));

  write("list.csv", "a/1000.png,a\na/1002.png,a\nb/x.png,b\n");
  options.split = {};
  prepare("list.csv").save_split(scratch / "split.csv");
  write("list.csv", "a/1000.png,a\na/1002.png,b\nb/x.png,b\n");
  options.split = {.file = scratch / "split.csv", .resuming = true};
  EXPECT_THAT(refusal_of("list.csv"), HasSubstr("1 image relabelled (a/1002.png)"));
}

}  // namespace
}  // namespace rectifier::data
