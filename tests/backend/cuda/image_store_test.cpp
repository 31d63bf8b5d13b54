#include "backend/cuda/image_store.h"

#include <gtest/gtest.h>

#include <cstring>

#include "base/memory.h"
#include "base/random.h"

namespace rectifier::backend::cuda {
namespace {

/// Plays the device: it holds a limited number of blocks, and carries shipments out.
class Device {
 public:
  explicit Device(int blocks)
      : store([left = blocks](size_t bytes) mutable {
          return left-- > 0 ? allocate_pages(bytes) : nullptr;
        }) {}

  /// Checks that every sample's bytes are where the shipment says, and gives the bytes sent.
  size_t take(const std::vector<Sample>& samples) {
    const ImageStore::Shipment shipment = store.plan(samples);
    std::vector<std::byte> gathered(shipment.bytes);
    std::vector<std::byte> passing(shipment.passes_through ? shipment.bytes : 0);
    std::vector<const std::byte*> found = shipment.kept_at;
    for (const auto& [sample, offset] : shipment.pictures) {
      std::memcpy(&gathered.at(offset), samples[sample].pixels,
                  ImageStore::bytes_of(samples[sample]));
      if (found[sample] == nullptr) found[sample] = &passing.at(offset);
    }
    for (const auto& [offset, bytes, kept_at] : shipment.runs) {
      std::memcpy(kept_at != nullptr ? kept_at : &passing.at(offset), &gathered.at(offset), bytes);
    }
    for (size_t i = 0; i < samples.size(); ++i) {
      EXPECT_EQ(std::memcmp(found[i], samples[i].pixels, ImageStore::bytes_of(samples[i])), 0);
    }
    return shipment.bytes;
  }

  ImageStore store;
};

class ImageStoreTest : public testing::Test {
 protected:
  static constexpr int count = 60;

  ImageStoreTest() {
    for (int key = 0; key < count; ++key) {
      Sample sample{.width = 1 + static_cast<int>(random.below(400)),
                    .height = 1 + static_cast<int>(random.below(400)),
                    .key = key};
      sample.pixels = pictures.emplace_back(ImageStore::bytes_of(sample), key + 1).data();
      bytes += ImageStore::bytes_of(sample);
      all.push_back(sample);
    }
  }

  RandomStream random{5, Purpose::synthetic, 0};
  std::vector<std::vector<uint8_t>> pictures;
  std::vector<Sample> all;
  size_t bytes = 0;
};

TEST_F(ImageStoreTest, SendsEachPictureOnceIfAllFit) {
  Device device(1);
  device.store.expect(count, bytes);
  EXPECT_EQ(device.take(all), bytes);
  EXPECT_EQ(device.take(all), 0);
}

TEST_F(ImageStoreTest, KeepsWhatFitsAndStreamsTheRest) {
  Device device(1);
  device.store.expect(count, bytes / 3);
  EXPECT_EQ(device.take(all), bytes);
  const size_t again = device.take(all);
  EXPECT_GT(again, bytes / 2);
  EXPECT_LT(again, bytes * 3 / 4);
}

TEST_F(ImageStoreTest, ForgetsPicturesWhenOthersAreAnnounced) {
  Device device(2);
  device.store.expect(count, bytes);
  device.take(all);
  for (auto& picture : pictures) std::ranges::fill(picture, 255 - picture.front());
  device.store.expect(count, bytes);
  EXPECT_EQ(device.take(all), bytes);
}

TEST_F(ImageStoreTest, DeliversAnyMixOfNewKeptRepeatedAndUnnamedPictures) {
  for (const int blocks : {0, 1, 2, 100}) {
    Device device(blocks);
    device.store.expect(count - 5, 1);
    for (int step = 0; step < 30; ++step) {
      std::vector<Sample> batch(random.below(12));
      for (Sample& sample : batch) {
        sample = all[random.below(count)];
        if (random.below(5) == 0) sample.key = -1;
      }
      device.take(batch);
    }
  }
}

}  // namespace
}  // namespace rectifier::backend::cuda
