#include <fmt/format.h>
#include <sys/stat.h>

#include "data/workspace.h"

namespace rectifier::data {
namespace {

using Folders = Workspace;

TEST_F(Folders, AreClassesAtAnyDepthAndUnderAWrappingFolder) {
  pictures({"pets/dog/1.png", "pets/cat/a/b/1.PNG", "pets/cat/no_extension", "pets/dog/2.txt"});
  EXPECT_THAT(listing(find()),
              ElementsAre("pets/cat/a/b/1.PNG cat train", "pets/cat/no_extension cat train",
                          "pets/dog/1.png dog train", "pets/dog/2.txt dog train"));
  EXPECT_THAT(find("pets/").classes, ElementsAre("cat", "dog"));
}

TEST_F(Folders, AreSplitsInAnySpelling) {
  for (const std::string name : {"val", "Valid", "VALIDATION", "test", "seg_test"}) {
    pictures(
        {name + "/Train/a/1.png", name + "/Train/b/1.png", fmt::format("{0}/{0}/b/1.png", name)});
    const Dataset dataset = find(name);
    EXPECT_EQ(listing(dataset).back(), name + "/b/1.png b validation");
    if (name.ends_with("test")) {
      EXPECT_THAT(dataset.notes, Contains(HasSubstr("test split serves as validation")));
    }
  }
}

TEST_F(Folders, KeepATestSplitBesideValidationOutOfTraining) {
  pictures({"train/a/1.png", "train/b/1.png", "val/a/1.png", "test/a/1.png", "extra/a/1.png"});
  const TrainingData data = prepare();
  EXPECT_THAT(listing(data.dataset()),
              ElementsAre("train/a/1.png a train", "train/b/1.png b train",
                          "val/a/1.png a validation", "test/a/1.png a test"));
  EXPECT_EQ(data.validation_images(), 1);
  EXPECT_THAT(data.findings().notes, Contains(HasSubstr("extra/ is not a training")));
}

TEST_F(Folders, LeaveOutAnUnlabelledTestFolderAndUnwrapEachSplit) {
  pictures({"train/train/a/1.png", "train/train/b/1.png", "test/1.png"});
  EXPECT_THAT(listing(find()),
              ElementsAre("train/train/a/1.png a train", "train/train/b/1.png b train"));
  EXPECT_THAT(find().notes, Contains(HasSubstr("test/ has no class folders")));
}

TEST_F(Folders, MayBeClassesThatSoundLikeSplits) {
  pictures({"a/bus/1.png", "a/train/1.png", "a/test/1.png", "b/train/rain/1.png",
            "b/train/train/1.png", "c/bullet_train/1.png", "c/test_tube/1.png", "d/train/x/1.png",
            "d/bus/x/1.png"});
  EXPECT_THAT(find("a").classes, ElementsAre("bus", "test", "train"));
  EXPECT_THAT(find("b").classes, ElementsAre("rain", "train"));
  EXPECT_THAT(find("c").classes, ElementsAre("bullet_train", "test_tube"));
  EXPECT_THAT(find("d").classes, ElementsAre("bus", "train"));
}

TEST_F(Folders, FollowLinksButNotLoops) {
  pictures({"store/cats/1.png", "store/one.png", "set/dog/1.png"});
  fs::create_directory_symlink("../store/cats", root / "set/cat");
  fs::create_symlink("../../store/one.png", root / "set/dog/2.png");
  fs::create_directory_symlink("..", root / "set/dog/up");
  fs::create_directory_symlink("../../set", root / "store/cats/back");
  EXPECT_THAT(listing(find("set")),
              ElementsAre("cat/1.png cat train", "dog/1.png dog train", "dog/2.png dog train"));
}

TEST_F(Folders, IgnoreClutter) {
  pictures({"a/1.png", "b/1.png", ".ipynb_checkpoints/1.png", "a/.cache/1.png", "a/._1.png",
            "__MACOSX/a/1.png"});
  write({{"a/Thumbs.db", "x"},
         {"a/README.md", "x"},
         {"README", "x"},
         {"a/1.json", "{}"},
         {"b/1.png:Zone.Identifier", "x"},
         {"scripts/get.py", "x"}});
  options.strict = true;
  EXPECT_THAT(listing(prepare().dataset()), ElementsAre("a/1.png a train", "b/1.png b train"));
}

TEST_F(Folders, NameOtherFilesAndEmptyClasses) {
  fill("a", 20);
  pictures({"b/1.png", "cover.png"});
  write("a/clip.mp4", "x");
  mkfifo((root / "a/pipe.png").c_str(), 0600);
  fs::create_symlink("nowhere", root / "a/gone.png");
  fs::create_symlink("unmounted", root / "d");
  fs::create_directory(root / "c");
  write({{"e/1.npy", "x"}, {"e/more/2.npy", "x"}, {"notes.md", "x"}});
  const TrainingData data = prepare();
  Names skipped;
  for (const Skipped& file : data.findings().skipped)
    skipped.push_back(file.path + " " + file.reason);
  EXPECT_THAT(skipped,
              ElementsAre(EndsWith("gone.png does not exist"), EndsWith("pipe.png is empty"),
                          EndsWith("clip.mp4 is not an image"), EndsWith("d is a broken link"),
                          EndsWith("cover.png lies outside the class folders")));
  EXPECT_THAT(data.findings().notes, Contains(HasSubstr("c/ is empty")));
  EXPECT_THAT(data.findings().notes, Contains(HasSubstr("holds no images")).Times(1));
  EXPECT_THAT(data.findings().notes, Contains(HasSubstr("e/ holds no images")));
}

TEST_F(Folders, MatchValidationClassesByName) {
  pictures({"train/a/1.png", "train/b/1.png", "train/c/1.png", "val/c/1.png", "val/bird/1.png"});
  fs::create_directory(root / "val/a");
  const Dataset dataset = find();
  EXPECT_THAT(dataset.classes, ElementsAre("a", "b", "c"));
  EXPECT_EQ(listing(dataset).back(), "val/c/1.png c validation");
  EXPECT_THAT(dataset.skipped, ElementsAre(Field(&Skipped::reason, HasSubstr("'bird'"))));
  EXPECT_THAT(dataset.notes, Contains(HasSubstr("'bird' is unknown")));
}

TEST_F(Folders, HaveNamesThatAreText) {
  pictures({"0/1.png", "01/1.png", "10/1.png", "2/1.png", "caf\xE9/1.png"});
  EXPECT_THAT(find().classes, ElementsAre("0", "01", "10", "2", "caf\\xe9"));
}

TEST_F(Folders, ThatCannotTrainAreRefused) {
  EXPECT_THAT(refusal_of("missing"), HasSubstr("Cannot find"));
  EXPECT_THAT(refusal_of(), HasSubstr("holds no images"));
  pictures(
      {"one/cat/1.png", "flat/1.png", "flat/2.png", "scored/val/a/1.png", "scored/val/b/1.png"});
  EXPECT_THAT(refusal_of("one"), HasSubstr("only one class, 'cat'"));
  EXPECT_THAT(refusal_of("flat"), HasSubstr("have no labels"));
  EXPECT_THAT(refusal_of("flat/1.png"), HasSubstr("is one image"));
  EXPECT_THAT(refusal_of("scored"), HasSubstr("no labelled training images"));
  pictures({"flat/a/1.png", "flat/b/1.png"});
  EXPECT_THAT(refusal_of("flat"), HasSubstr("2 of the 4 images"));
}

TEST_F(Folders, AreScoredAgainstTheModelsClasses) {
  pictures({"set/dog/x/1.png", "all/dog/1.png", "all/eel/1.png", "split/train/cat/1.png",
            "split/test/dog/1.png"});
  const auto scored = [&](const char* name, const Names& classes) {
    return find_evaluation_set(root / name, classes, root / "no-split.csv", pool);
  };
  EXPECT_EQ(scored("set", {"cat", "dog"}).items.at(0).label, 1);
  EXPECT_THAT(listing(scored("split", {"dog", "cat"})),
              ElementsAre("test/dog/1.png dog validation"));
  EXPECT_THAT(scored("all", {"cat", "dog"}).skipped,
              ElementsAre(Field(&Skipped::path, EndsWith("eel/1.png"))));
  EXPECT_THAT(refusal([&] { scored("all", {"x", "y"}); }), HasSubstr("knows none of the classes"));
}

TEST_F(Folders, AndFilesAreListedInTheOrderGiven) {
  pictures({"z.png", "f/b/2.png", "f/a.png", "f/.hidden.png"});
  write("f/notes.txt", "x");
  Names names;
  for (const Item& item :
       list_images({root / "z.png", root / "f", root / "gone.png"}, pool).items) {
    names.push_back(fs::path(item.name).lexically_relative(root));
  }
  EXPECT_THAT(names, ElementsAre("z.png", "f/a.png", "f/b/2.png", "gone.png"));
  fs::create_directory(root / "empty");
  EXPECT_THAT(refusal([&] { list_images({root / "empty"}, pool); }), HasSubstr("holds no images"));
}

TEST_F(Folders, HaveATypicalSize) {
  fill("a", 3, {20, 30});
  write({{"b/1.jpg", jpeg(Image{{20, 30}, std::vector<uint8_t>(1800)})},
         {"b/2.png", png(1)},
         {"b/3.png", ""}});
  EXPECT_EQ(typical_size(find(), pool), (Size{20, 30}));
}

}  // namespace
}  // namespace rectifier::data
