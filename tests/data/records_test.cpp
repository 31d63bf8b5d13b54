#include <fmt/format.h>

#include "base/random.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using namespace std::string_literals;
using Records = Workspace;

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

}  // namespace
}  // namespace rectifier::data
