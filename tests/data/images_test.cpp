#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/random.h"
#include "data/decode.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using model::Fit;
using Images = Workspace;

std::vector<fs::path> files_in(const fs::path& folder, const std::string& extension = "") {
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && entry.path().string().ends_with(extension)) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  EXPECT_FALSE(files.empty()) << folder;
  return files;
}

void expect_all_like(const std::string& name, int largest, double mean) {
  const Image expected = read_image(fixture(name + ".png"));
  testing::internal::CaptureStderr();
  for (const fs::path& path : files_in(fixture(name))) {
    Image image;
    EXPECT_EQ(refusal([&] { image = read_image(path); }), "not refused");
    EXPECT_LE(largest_difference(image, expected), largest) << path;
    EXPECT_LE(mean_difference(image, expected), mean) << path;
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

std::vector<fs::path> one_of_each_format() {
  std::vector<fs::path> files;
  for (const char* name : {"exact", "grey", "upright", "over_white", "holes"}) {
    std::ranges::copy(files_in(fixture(name)), std::back_inserter(files));
  }
  return files;
}

TEST_F(Images, AreReadByContentAndScaledFromAnyDepth) {
  expect_all_like("exact", 1, 0.2);
  expect_all_like("grey", 0, 0);
}

TEST_F(Images, AreTurnedUprightAndAnInvalidOrientationCountsAsOne) {
  expect_all_like("upright", 12, 2);
}

TEST_F(Images, AreLaidOverWhite) {
  expect_all_like("over_white", 12, 2);
  expect_all_like("grey_over_white", 1, 0.5);
  expect_all_like("holes", 0, 0);
}

TEST_F(Images, SurviveBeingWrittenAsPng) {
  const Image image = noise(1, {5, 7});
  EXPECT_EQ(read_image(write("a.png", encode_png(image))).pixels, image.pixels);
}

TEST_F(Images, ThatCannotBeReadAreNamedWithTheReason) {
  const auto reason = [&](const std::string& contents) {
    return refusal([&] { read_image(write("a.jpg", contents)); });
  };
  EXPECT_THAT(reason(""), HasSubstr("a.jpg is empty"));
  EXPECT_THAT(reason("<html>404</html>"), HasSubstr("a.jpg is not a JPEG, PNG"));
  EXPECT_THAT(reason("BMW and other makes of car"), HasSubstr("is not a JPEG, PNG"));
  EXPECT_THAT(reason("version https://git-lfs.github.com/spec/v1"), HasSubstr("Git LFS"));
  EXPECT_THAT(refusal([&] { read_image(root / "b.jpg"); }), HasSubstr("b.jpg does not exist"));
  EXPECT_THAT(refusal([&] { read_image(root); }), HasSubstr("directory"));
  for (const fs::path& path : files_in(fixture("unsupported"))) {
    EXPECT_THAT(refusal([&] { read_image(path); }),
                testing::ContainsRegex("kind of TIFF|floating"));
  }
  fs::resize_file(write("large.png", png(1)), max_image_file_bytes + 1);
  EXPECT_THAT(refusal([&] { read_image(root / "large.png"); }), HasSubstr("limit of 2000 MB"));
}

// A cut may only take metadata off the end, and then the pixels are all there.
TEST_F(Images, AreNeverHalfDecoded) {
  testing::internal::CaptureStderr();
  for (const fs::path& path : one_of_each_format()) {
    const std::string file = contents_of(path);
    const Image whole = decode(bytes_of(file));
    for (size_t part = 1; part < 40; ++part) {
      try {
        Image image = decode(bytes_of(file).first(file.size() * part / 40));
        EXPECT_EQ(largest_difference(image, whole), 0) << path << " cut at " << part << "/40";
      } catch (const Unreadable&) {
        continue;
      }
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(Images, WithDamagedBytesAreReadOrRefusedInSilence) {
  RandomStream random(1, Purpose::synthetic, 0);
  int refused = 0;
  testing::internal::CaptureStderr();
  for (const fs::path& path : one_of_each_format()) {
    for (int trial = 0; trial < 20; ++trial) {
      std::string file = contents_of(path);
      file[random.below(file.size())] ^= static_cast<char>(1 << random.below(8));
      try {
        const Image image = decode(bytes_of(file));
        EXPECT_EQ(image.pixels.size(), image.size.bytes());
      } catch (const Unreadable&) {
        ++refused;
      }
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(refused, 0);
}

TEST_F(Images, AJpegMayLackItsEndMarkOrHaveBytesAfterIt) {
  const std::string file = contents_of(fixture("upright/orientation_1.jpg"));
  const Image whole = decode(bytes_of(file));
  EXPECT_EQ(decode(bytes_of(file).first(file.size() - 2)).pixels, whole.pixels);
  EXPECT_EQ(decode(bytes_of(file + "a phone's video")).pixels, whole.pixels);
}

TEST_F(Images, ThatClaimTooManyPixelsAreRefused) {
  for (const fs::path& path : files_in(fixture("oversized"))) {
    EXPECT_THAT(refusal([&] { read_image(path); }), HasSubstr("past the limit of 250 megapixels"));
  }
}

TEST_F(Images, AreCroppedPaddedOrStretchedAsPillowResizes) {
  const auto difference = [](const char* name, Size frame, Fit fit, const char* expected) {
    return largest_difference(centre_view(fixture("resized") / name, {frame, frame, fit}),
                              read_image(fixture("resized") / expected));
  };
  EXPECT_LE(difference("noise.png", {16, 16}, Fit::crop, "crop_16x16.png"), 1);
  EXPECT_LE(difference("noise.png", {16, 16}, Fit::pad, "pad_16x16.png"), 1);
  EXPECT_LE(difference("noise.png", {40, 24}, Fit::stretch, "stretch_40x24.png"), 1);
  EXPECT_LE(difference("large.jpg", {16, 16}, Fit::crop, "large_16x16.png"), 2);
}

TEST_F(Images, OfAnySizeFillTheInputAndKeepInProportion) {
  for (const Size size : {Size{1, 1}, Size{30, 4000}, Size{4000, 30}, Size{6000, 8400}}) {
    const Image plain{size, std::vector<uint8_t>(size.bytes(), 200)};
    const fs::path path = write("a/1.jpg", jpeg(plain));
    for (const Fit fit : {Fit::crop, Fit::stretch}) {
      const Image view = centre_view(path, {{224, 224}, {256, 256}, fit});
      EXPECT_EQ(std::ranges::count(view.pixels, 200), 224 * 224 * 3) << size.width;
    }
    pictures({"b/1.png"});
    options = {.view = {{224, 224}, {256, 256}},
               .augmentation = {.min_side = 256, .max_side = 512}};
    EXPECT_LT(prepare().cached_bytes(), 1'200'000);
  }
}

/// The samples that other decoders are tested with.
class SharedImages : public testing::Test {
 protected:
  void SetUp() override {
    if (!fs::exists(formats)) GTEST_SKIP() << formats << " is absent";
  }
  Image read(const std::string& name) const { return read_image(formats / name); }

  fs::path formats = "../shared/data/formats";
};

TEST_F(SharedImages, JpegsMatchTheirReferences) {
  for (fs::path path : files_in(formats / "jpeg-decoder", ".jpg")) {
    const Image image = read_image(path);
    const Image expected = read_image(path.replace_extension(".png"));
    const std::string name = path.stem();
    if (name == "ycck" || name.ends_with("3x3") || name.ends_with("4x4") || name.ends_with("6x6")) {
      EXPECT_LE(mean_difference(image, expected), 20) << path;
    } else {
      EXPECT_LE(largest_difference(image, expected), 3) << path;
    }
  }
  for (const char* name : {"testorig.jpg", "testimgari.jpg", "testimgint.jpg"}) {
    EXPECT_LE(mean_difference(read(fmt::format("libjpeg-turbo/{}", name)),
                              read("libjpeg-turbo/testorig.ppm")),
              3);
  }
  const Image twelve_bits = read("libjpeg-turbo/monkey12.jpg");
  EXPECT_GT(std::ranges::max(twelve_bits.pixels), 200);
  EXPECT_LT(std::ranges::count(twelve_bits.pixels, 255), twelve_bits.pixels.size() / 10);
}

TEST_F(SharedImages, PngSuiteMatchesItsValues) {
  for (const fs::path& path : files_in(formats / "pngsuite/json")) {
    std::string text = contents_of(path);
    std::ranges::replace_if(text, [](char letter) { return letter < '0' || letter > '9'; }, ' ');
    std::istringstream numbers(text);
    const std::string name = path.stem();
    const double peak = name.ends_with("16") ? 65535 : 255;
    const Image image = read("pngsuite/png/" + name + ".png");
    Image expected{image.size};
    for (std::array<double, 4> rgba{}; numbers >> rgba[0] >> rgba[1] >> rgba[2] >> rgba[3];) {
      const double alpha = rgba[3] / peak;
      for (size_t c = 0; c < 3; ++c) {
        expected.pixels.push_back(std::lround((rgba[c] / peak * alpha + 1 - alpha) * 255));
      }
    }
    EXPECT_LE(largest_difference(image, expected), 1) << name;
  }
  for (const fs::path& path : files_in(formats / "pngsuite/png")) {
    std::string name = path.filename();
    const Image image = read_image(path);
    if (!name.starts_with("basi")) continue;
    EXPECT_EQ(image.pixels, read("pngsuite/png/basn" + name.substr(4)).pixels) << name;
  }
}

TEST_F(SharedImages, PillowsPictureIsTheSameInEveryFormat) {
  const Image hopper = read("pillow/hopper.png");
  for (const fs::path& path : files_in(formats / "pillow")) {
    const std::string name = path.filename();
    if (name == "LICENSE" || name == "README.txt") continue;
    const Image image = read_image(path);
    if (name.starts_with("hopper") && name != "hopper_gray.jpg") {
      EXPECT_LE(mean_difference(image, hopper), 10) << name;
    }
    if (name.starts_with("transparent") && !name.ends_with("gif")) {
      EXPECT_EQ(image.pixels[0], 255) << name;
    }
  }
  EXPECT_EQ(read("pillow/hopper.webp").pixels, read("pillow/hopper_webp_bits.ppm").pixels);
  for (const fs::path& path : files_in(formats / "pillow/bmp/g")) {
    std::string name = path.stem();
    name = name == "rgb32" ? "rgb24" : name.substr(0, name.starts_with("pal") ? 4 : name.size());
    EXPECT_LE(largest_difference(read_image(path), read("pillow/bmp/html/" + name + ".png")), 1)
        << path;
  }
}

}  // namespace
}  // namespace rectifier::data
