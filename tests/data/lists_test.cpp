#include <fmt/format.h>

#include "base/random.h"
#include "data/csv.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using namespace std::string_literals;
using Lists = Workspace;

TEST_F(Lists, AreReadAsPeopleSaveThem) {
  pictures({"img/my cat.png", "img/2.png"});
  for (const std::string& text :
       {"img/my cat.png,tabby cat\nimg/2.png,dog"s, "img/my cat.png tabby cat\nimg/2.png  dog\n"s,
        "\xEF\xBB\xBFpath;label\r\nimg/my cat.png;tabby cat\r\n;\r\nimg/2.png;dog\r\n"s,
        "Label\tFile name\rtabby cat\timg\\my cat.png\rdog\t./img/2.png\r"s,
        "sep=,\nMy pets,,\n\nid,kind,\n\"my cat\", tabby cat ,\n2,\"dog\",\n"s,
        ",file,breed\n0,my cat.png,tabby cat\n2,2.png,dog\n"s,
        "n,path,size,Class\n2,img/my cat.png,8,tabby cat\n# checked\n1,img/2.png,8,dog\n"s}) {
    write("list.csv", text);
    const Names expected{"img/2.png dog train", "img/my cat.png tabby cat train"};
    EXPECT_EQ(listing(find("list.csv")), expected) << text;
    EXPECT_EQ(listing(find()), expected) << text;
  }
}

TEST_F(Lists, GiveSplitsByAColumnOrByTheirNames) {
  pictures({"one/1.png", "one/2.png", "one/3.png", "two/train/1.png", "two/train/2.png",
            "two/val/1.png"});
  write("elsewhere/all.txt",
        fmt::format("{0}/1.png,train,a\n{0}/2.png,Train,b\n../one/3.png,val,a\n",
                    (root / "one").string()));
  EXPECT_EQ(find("elsewhere/all.txt").count(Split::validation), 1);
  write({{"two/train.txt", "1.png 0\n2.png 1\n"},
         {"two/val.txt", "1.png 1\n"},
         {"two/test.txt", "val/1.png\n"}});
  EXPECT_THAT(listing(find("two")),
              ElementsAre("train/1.png 0 train", "train/2.png 1 train", "val/1.png 1 validation"));
  write("a.zip", archive("a.zip", {{"labels.csv", "1,a\n2,b\n"},
                                   {"images/1.png", png(1)},
                                   {"images/2.png", png(2)}}));
  EXPECT_EQ(find("a.zip").image(1).pixels, noise(2).pixels);
}

TEST_F(Lists, AreNotMisreadWhereNumbersAndFoldersLookLikeNames) {
  pictures({"train_images/0.png", "train_images/1.png", "train_images/2.png", "test_images/1.png"});
  EXPECT_THAT(refusal_of(), HasSubstr("have no labels"));
  for (const char* text :
       {",photo,label\n0,2,0\n1,0,1\n", "label,photo\n0,2\n1,0\n", "n,id,label\n1,2,0\n2,0,1\n"}) {
    write("train.csv", text);
    EXPECT_THAT(listing(find()),
                ElementsAre("train_images/0.png 1 train", "train_images/2.png 0 train"));
  }
  write("train.csv", "id,label,split\n0,a,fold\n1,b,fold\n");
  EXPECT_THAT(refusal_of(), HasSubstr("split 'fold'"));
  write("train.csv", "id,label\n0,1\n1,1.0\n");
  EXPECT_THAT(find().notes, Contains(HasSubstr("'1' and '1.0'")));
}

TEST_F(Lists, NameWhatIsWrongWithThem) {
  pictures({"x/1.png", "x/2.png", "x/3.png", "y/3.png"});
  const auto reason = [&](const std::string& text) {
    write("list.csv", text);
    return refusal_of("list.csv");
  };
  EXPECT_THAT(reason("x/1.png,a,b\nx/2.png,c,d\n"), HasSubstr("several columns"));
  EXPECT_THAT(reason("x/1.png\nx/2.png\n"), HasSubstr("has no labels"));
  EXPECT_THAT(reason("7.png,a\n8.png,b\n"), HasSubstr("names no image that exists"));
  EXPECT_THAT(reason("3.png,a\n"), HasSubstr("both in x/ and in y/"));
  EXPECT_THAT(reason("x/1.png,a\nx/2.png,\"b\n"), AllOf(HasSubstr("Line 2"), HasSubstr("quote")));
  EXPECT_THAT(reason("x/1.png,a\nx/2.png,caf\xE9\n"),
              AllOf(HasSubstr("Line 2"), HasSubstr("UTF-8")));
  EXPECT_THAT(reason("\xFF\xFEx\0"s), HasSubstr("UTF-8"));
  EXPECT_THAT(reason("x/0.png,a\nx/1.png,a\nx/2.png,b\n"), HasSubstr("x/0.png does not exist"));
  EXPECT_THAT(reason("1.png,a,train\n2.png,b,train\n3.png,b,dev\n"), HasSubstr("split 'dev'"));
}

TEST_F(Lists, MakeNoClassOfWhatSpreadsheetsLeaveInCells) {
  pictures({"1.png", "2.png", "3.png", "4.png", "5.png"});
  write("list.csv", "1.png,a cat\n2.png,a\u00A0cat\n3.png,a cat\u200B\n4.png,#N/A\n5.png,NA\n");
  const Dataset dataset = find("list.csv");
  EXPECT_THAT(dataset.classes, ElementsAre("NA", "a cat"));
  EXPECT_EQ(dataset.items.size(), 4);
  EXPECT_THAT(dataset.skipped, ElementsAre(Field(&Skipped::reason, "has no label")));
  EXPECT_THAT(dataset.notes, ElementsAre(HasSubstr("'NA' is taken as a class")));
}

TEST_F(Lists, InAFolderOfTheirOwnNameImagesElsewhere) {
  pictures({"images/1.png", "images/2.png", "images/3.png"});
  write({{"lists/train.txt",
          fmt::format("{} a\n../images/2.png b\n", (root / "images/1.png").string())},
         {"lists/val.txt", "images/3.png a\n"}});
  const TrainingData data = prepare("lists");
  EXPECT_EQ(data.training_images(), 2);
  EXPECT_EQ(data.validation_images(), 1);
}

TEST_F(Lists, GiveTheSameRowsHoweverWideTheyAre) {
  fill("x", 600);
  std::string narrow = "path,label\n";
  std::string wide = narrow;
  for (const auto& entry : fs::directory_iterator(root / "x")) {
    const std::string row =
        fmt::format("x/{},{}", entry.path().filename().string(), wide.size() % 7);
    narrow += row + '\n';
    wide += row + std::string(1000, ',') + "note\n";
  }
  write({{"narrow.csv", narrow}, {"wide.csv", wide}});
  EXPECT_EQ(find("wide.csv").items.size(), 600);
  EXPECT_EQ(listing(find("wide.csv")), listing(find("narrow.csv")));
  write("wider.csv", "a,b\n" + std::string(max_columns, ',') + "c");
  EXPECT_THAT(refusal_of("wider.csv"), HasSubstr("over 100000 columns"));
}

TEST(Csv, FieldsStayTextAndComeBackAsTheyWere) {
  EXPECT_EQ(csv_field("=1+1"), "'=1+1");
  EXPECT_EQ(csv_field("@a,\"b\""), "\"'@a,\"\"b\"\"\"");
  RandomStream random(1, Purpose::synthetic, 0);
  const Names pieces{"a", "猫", " ", ",", ";", "\t", "\n", "\r", "\"", "'", "=", "-", "|", "1.png"};
  for (int trial = 0; trial < 500; ++trial) {
    std::string text;
    for (uint32_t i = random.below(5); i > 0; --i) text += pieces[random.below(pieces.size())];
    Names read;
    read_table(fmt::format("a,b\n{},end\n", csv_field(text)), "t",
               [&](const Names& fields, size_t) { read = fields; });
    EXPECT_EQ(without_formula_guard(read.at(0)), text);
  }
}

}  // namespace
}  // namespace rectifier::data
