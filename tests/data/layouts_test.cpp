#include <fmt/format.h>
#include <sys/stat.h>

#include "base/random.h"
#include "data/csv.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using namespace std::string_literals;
using testing::EndsWith;
using testing::Field;
using Folders = Workspace;
using Archives = Workspace;
using Lists = Workspace;
using Records = Workspace;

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

TEST_F(Archives, AreReadLikeFolders) {
  const Files files{{"pets/train/cat/1.png", png(1)},
                    {"pets/train/dog/1.png", png(2)},
                    {"pets/val/dog/1.png", png(3)},
                    {"__MACOSX/pets/._1.png", "x"}};
  for (const std::string name : {"a.zip", "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "a.tgz"}) {
    write(name, archive(name, files));
    const Dataset dataset = find(name);
    EXPECT_THAT(listing(dataset), ElementsAre(name + "/pets/train/cat/1.png cat train",
                                              name + "/pets/train/dog/1.png dog train",
                                              name + "/pets/val/dog/1.png dog validation"));
    for (const size_t i : {2, 0, 1})
      EXPECT_EQ(dataset.image(i).pixels, noise(i + 1).pixels) << name;
    write("download", archive(name, files));
    EXPECT_EQ(find("download").items.size(), 3);
  }
}

TEST_F(Archives, FromOtherToolsKeepTheirNamesAndLinks) {
  for (const char* name : {"zip64.zip", "pax.tar.xz"}) {
    const Dataset dataset = find_dataset(fixture(name), pool);
    EXPECT_THAT(dataset.classes, ElementsAre("dog", "猫"));
    ASSERT_EQ(dataset.items.size(), 3);
    for (size_t i = 0; i < 3; ++i) EXPECT_EQ(dataset.image(i).pixels[0], (i + 2) % 3) << name;
  }
}

TEST_F(Archives, StandForSplitsOrClassesButYieldToTheirUnpackedCopy) {
  const Files both{{"a/1.png", png(1)}, {"b/1.png", png(2)}};
  write({{"splits/train.zip", archive("x.zip", both)},
         {"splits/val.tar.gz", archive("x.tar.gz", both)}});
  EXPECT_EQ(find("splits").count(Split::validation), 2);
  write("nested.zip", archive("x.zip", {{"a.tar.gz", archive("x.tar.gz", {{"1.png", png(1)}})},
                                        {"b.zip", archive("x.zip", {{"1.png", png(2)}})}}));
  EXPECT_THAT(find("nested.zip").classes, ElementsAre("a", "b"));
  EXPECT_EQ(find("nested.zip").image(1).pixels, noise(2).pixels);
  pictures({"splits/c/1.png", "splits/d/1.png"});
  EXPECT_THAT(find("splits").classes, ElementsAre("c", "d"));
}

TEST_F(Archives, ThatAreDamagedSaySo) {
  Files files;
  for (int i = 0; i < 30; ++i) files[fmt::format("{}/{}.png", i % 2, i)] = png(i);
  for (const std::string name : {"a.zip", "a.tar", "a.tar.gz"}) {
    const std::string whole = archive(name, files);
    write(name, whole.substr(0, whole.size() / 2 + 100));
    EXPECT_THAT(refusal_of(name), HasSubstr(name + " is damaged or cut short"));
  }
  std::string zip = archive("a.zip", files);
  zip[120] ^= 1;
  write("a.zip", zip);
  EXPECT_THAT(prepare("a.zip").findings().skipped,
              ElementsAre(Field(&Skipped::path, EndsWith("a.zip/0/0.png"))));
  zip[zip.find("PK\1\2") + 8] |= 1;
  write("a.zip", zip);
  EXPECT_THAT(refusal_of("a.zip"), HasSubstr("password"));
}

TEST_F(Archives, WithManyMembersAreListedOnce) {
  Files files;
  for (int i = 0; i < 22'000; ++i) files[fmt::format("n{}/1.png", i)] = i == 21'999 ? png(1) : "";
  write("a.tar", archive("a.tar", files));
  const Dataset first = find("a.tar");
  EXPECT_EQ(std::distance(fs::directory_iterator(cache / "data"), {}), 1);
  const Dataset second = find("a.tar");
  EXPECT_EQ(second.classes.size(), 22'000);
  EXPECT_EQ(listing(second), listing(first));
  const auto last = std::ranges::find(second.items, "a.tar/n21999/1.png", &Item::name);
  EXPECT_EQ(second.image(last - second.items.begin()).pixels, noise(1).pixels);
}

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

std::string idx(const std::vector<uint8_t>& shape, const std::string& values) {
  std::string file = "\0\0\x08"s + static_cast<char>(shape.size());
  for (const uint8_t length : shape) file += "\0\0\0"s + static_cast<char>(length);
  return file + values;
}

TEST_F(Records, InIdxFilesAreReadPlainOrCompressed) {
  write({{"train-images.idx3-ubyte", idx({2, 1, 2}, "abcd")},
         {"train-labels.idx1-ubyte", idx({2}, "\x0A\x02")},
         {"t10k-images-idx3-ubyte.gz", archive(".gz", {{"x", idx({1, 1, 2}, "ef")}})},
         {"t10k-labels-idx1-ubyte.gz", archive(".gz", {{"x", idx({1}, "\x02")}})}});
  const Dataset dataset = find();
  EXPECT_THAT(dataset.classes, ElementsAre("2", "10"));
  EXPECT_THAT(listing(dataset),
              ElementsAre("train-images.idx3-ubyte#0 10 train", "train-images.idx3-ubyte#1 2 train",
                          "t10k-images-idx3-ubyte.gz#0 2 validation"));
  EXPECT_THAT(dataset.image(1).pixels, ElementsAre('c', 'c', 'c', 'd', 'd', 'd'));
  EXPECT_EQ(dataset.image(2).pixels[3], 'f');
  EXPECT_EQ(find("train-images.idx3-ubyte").items.size(), 2);

  write("train-labels.idx1-ubyte", idx({1}, "\x01"));
  EXPECT_THAT(refusal_of(), HasSubstr("has 2 images but"));
  write("train-images.idx3-ubyte", idx({2, 1, 2}, "abc"));
  EXPECT_THAT(refusal_of(), HasSubstr("holds 3 bytes of data where its header says 4"));
  fs::remove(root / "train-labels.idx1-ubyte");
  EXPECT_THAT(refusal_of(), HasSubstr("has no labels"));
}

TEST_F(Records, OfFashionMnistGetTheirNames) {
  const fs::path path = "/usr/share/datasets/fashion-mnist";
  if (!fs::exists(path)) GTEST_SKIP() << path << " is absent";
  const Dataset dataset = find_dataset(path, pool);
  EXPECT_EQ(dataset.count(Split::train), 60'000);
  EXPECT_EQ(dataset.classes.at(dataset.items[0].label), "Ankle boot");
  EXPECT_EQ(dataset.classes.at(0), "T-shirt/top");
}

TEST_F(Records, InCifarBatchesArePlanes) {
  const std::string planes =
      std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
  write("ten.tar.gz", archive("x.tar.gz", {{"bin/data_batch_1.bin", '\1' + planes + '\0' + planes},
                                           {"bin/test_batch.bin", '\1' + planes},
                                           {"bin/batches.meta.txt", "ship\nfrog\n\n"}}));
  const Dataset ten = find("ten.tar.gz");
  EXPECT_THAT(ten.classes, ElementsAre("ship", "frog"));
  EXPECT_EQ(listing(ten).back(), "ten.tar.gz/bin/test_batch.bin#0 frog validation");
  EXPECT_THAT(ten.image(1).pixels, Contains('g').Times(1024));
  EXPECT_EQ(ten.image(1).pixels[5], 'b');

  write("hundred/train.bin", "\1\x63" + planes + "\1\2" + planes);
  EXPECT_THAT(find("hundred").classes, ElementsAre("2", "99"));
  write("hundred/train.bin", "\1\x63" + planes + "\1");
  EXPECT_THAT(refusal_of("hundred"), HasSubstr("cut short"));
  write("python/data_batch_1", "x");
  EXPECT_THAT(refusal_of("python"), HasSubstr("binary version"));
}

/// Three classes, whose numbers in the devkit are 2, 3 and 1.
class Ilsvrc : public Workspace {
 protected:
  Ilsvrc() {
    for (const std::string wnid : {"n01000000", "n02000000", "n03000000"}) {
      folders[fmt::format("{0}/{0}_1.JPEG", wnid)] = png(wnid[2]);
      tars[wnid + ".tar"] = archive("x.tar", {{wnid + "_1.JPEG", png(wnid[2])}});
    }
  }

  void write_in(const std::string& folder, const Files& files) const {
    for (const auto& [name, contents] : files) write(folder + name, contents);
  }

  void expect_found(const std::string& name) {
    const Dataset dataset = find(name);
    EXPECT_THAT(listing(dataset),
                testing::UnorderedElementsAre(
                    EndsWith("n01000000 train"), EndsWith("n02000000 train"),
                    EndsWith("n03000000 train"), EndsWith("00000001.JPEG n03000000 validation"),
                    EndsWith("00000002.JPEG n01000000 validation")));
    for (size_t i = 0; i < dataset.items.size(); ++i)
      EXPECT_EQ(dataset.image(i).size, (Size{8, 8}));
  }

  Files folders;
  Files tars;
  Files validation{{"ILSVRC2012_val_00000001.JPEG", png(1)},
                   {"ILSVRC2012_val_00000002.JPEG", png(2)}};
  Files devkit{{"ILSVRC2012_devkit_t12/data/meta.mat", contents_of(fixture("meta.mat"))},
               {"ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt", "1\n2\n"}};
};

TEST_F(Ilsvrc, AsDownloaded) {
  write({{"ILSVRC2012_img_train.tar", archive("x.tar", tars)},
         {"ILSVRC2012_img_val.tar", archive("x.tar", validation)}});
  EXPECT_THAT(refusal_of(), HasSubstr("put ILSVRC's devkit"));
  write("ILSVRC2012_devkit_t12.tar.gz", archive("x.tar.gz", devkit));
  expect_found("");
  expect_found("ILSVRC2012_img_train.tar");
  EXPECT_EQ(
      find_evaluation_set(root / "ILSVRC2012_img_val.tar", {"n01000000", "n03000000"}, "", pool)
          .items.at(0)
          .label,
      1);
  write_in("train/", folders);
  expect_found("");
}

TEST_F(Ilsvrc, PartlyUnpacked) {
  write_in("train/", tars);
  write_in("val/", validation);
  write(devkit);
  expect_found("");
  EXPECT_EQ(find("train").classes.size(), 3);
  write("ILSVRC2012_devkit_t12/data/meta.mat", std::string(200, 'x'));
  EXPECT_THAT(refusal_of(), HasSubstr("meta.mat does not list"));
}

TEST_F(Ilsvrc, Of2010WithItsTestLabels) {
  write(
      {{"ILSVRC2010_images_train.tar", archive("x.tar", tars)},
       {"ILSVRC2010_images_val.tar",
        archive("x.tar", {{"val/ILSVRC2010_val_00000001.JPEG", png(1)}})},
       {"ILSVRC2010_images_test.tar",
        archive("x.tar", {{"test/ILSVRC2010_test_00000001.JPEG", png(2)}})},
       {"ILSVRC2010_test_ground_truth.txt", "3\n"},
       {"ILSVRC2010_devkit-1.0.tar.gz",
        archive("x.tar.gz", {{"devkit-1.0/data/meta.mat", contents_of(fixture("meta.mat"))},
                             {"devkit-1.0/data/ILSVRC2010_validation_ground_truth.txt", "2\n"}})}});
  EXPECT_THAT(listing(find()), AllOf(Contains(EndsWith("n02000000 test")),
                                     Contains(EndsWith("n01000000 validation"))));
}

TEST_F(Ilsvrc, FromKaggle) {
  write_in("ILSVRC/Data/CLS-LOC/train/", folders);
  write_in("ILSVRC/Data/CLS-LOC/val/", validation);
  write({{"ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG", png(3)},
         {"ILSVRC/Annotations/CLS-LOC/train/n01000000/n01000000_1.xml", "<a/>"},
         {"LOC_val_solution.csv",
          "ImageId,PredictionString\nILSVRC2012_val_00000002,n01000000 1 2 3 4 \n"
          "ILSVRC2012_val_00000001,n03000000 1 2 3 4 n03000000 5 6 7 8\n"}});
  expect_found("");
  expect_found("ILSVRC/Data/CLS-LOC");
}

}  // namespace
}  // namespace rectifier::data
