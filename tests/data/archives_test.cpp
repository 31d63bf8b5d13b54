#include <fmt/format.h>

#include "data/archives.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using namespace std::string_literals;
using Archives = Workspace;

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

TEST_F(Archives, AreOpenedThreeDeepAndNoDeeper) {
  std::string nest = archive("x.tar", {{"a/1.png", png(1)}, {"b/1.png", png(2)}});
  for (int depth = 2; depth <= 3; ++depth) nest = archive("x.tar.gz", {{"in.tar", nest}});
  write({{"three.tgz", nest}, {"four.zip", archive("x.zip", {{"three.tgz", nest}})}});
  EXPECT_THAT(find("three.tgz").classes, ElementsAre("a", "b"));
  EXPECT_THAT(refusal_of("four.zip"), HasSubstr("limit of 3 archives"));
}

TEST_F(Archives, MayNotClaimToUnpackPastTheLimit) {
  std::string zip = archive("x.zip", {{"a/1.png", png(1)}, {"b/1.png", png(2)}});
  zip[zip.find("PK\1\2") + 27] = 0x70;  // the highest byte of a member's size
  write("a.zip", zip);
  EXPECT_THAT(refusal_of("a.zip"), HasSubstr("a.zip unpacks to over 200 times its size"));
  EXPECT_NO_THROW(check_expansion(700e6, 1e6));
  EXPECT_THROW(check_expansion(700e6 + 1, 1e6), Unreadable);
}

TEST_F(Archives, ReachNothingOnTheDisk) {
  pictures({"secret.png", "secret"});
  const std::string outside = (root / "secret.png").string();
  std::string list = "path,label\n1.png,a\n2.png,b\n";
  for (const std::string& path : {outside, "../secret.png"s, "../secret"s}) list += path + ",b\n";
  write("a.tar", archive("x.tar", {{"list.csv", list}, {"1.png", png(1)}, {"2.png", png(2)}}));
  const auto check = [&](const Dataset& dataset) {
    ASSERT_EQ(dataset.items.size(), 5);
    for (size_t i = 0; i < dataset.items.size(); ++i) {
      if (dataset.items[i].name.starts_with("a.tar/")) continue;
      EXPECT_THAT(refusal([&] { dataset.image(i); }), HasSubstr("does not exist"));
    }
  };
  check(find("a.tar"));
  fs::remove(root / "secret.png");
  check(find());
}

TEST_F(Archives, CanBeStoppedWhileTheyAreOpened) {
  const Files files{{"a/1.png", png(1)}, {"b/1.png", png(2)}};
  for (const std::string name : {"a.zip", "a.tar", "a.tar.gz"}) {
    write(name, archive(name, files));
    const auto open = [&] { find_dataset(root / name, pool, [] { refuse("enough"); }); };
    EXPECT_EQ(refusal(open), "enough");
    EXPECT_EQ(find(name).items.size(), 2);
  }
}

}  // namespace
}  // namespace rectifier::data
