#include "api/memory_images.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "data/codecs.h"
#include "data/storage.h"

namespace rectifier::api {
namespace {

constexpr int64_t longest_side = std::numeric_limits<decltype(data::Location::height)>::max();

void check_shape(const Pixels& pixels, const std::string& name) {
  const auto [bytes, height, width, channels] = pixels;
  const auto refuse_shape = [&](const std::string& remedy) {
    refuse("Image {} is {} x {} x {}; {}.", name, height, width, channels, remedy);
  };
  if (channels < 1 || channels > 4) {
    refuse_shape("give height x width x channels, with 1 to 4 channels");
  }
  if (std::min(height, width) < 1 || std::max(height, width) > longest_side ||
      height * width > data::max_image_pixels) {
    refuse_shape(fmt::format("give sides of 1 to {} pixels, and at most {} megapixels",
                             longest_side, data::max_image_pixels / 1'000'000));
  }
  if (std::ssize(bytes) != height * width * channels) {
    refuse_shape(fmt::format("give that many bytes, not {}", bytes.size()));
  }
}

data::Location add(data::Storage& storage, const data::Container& container) {
  return {.size = container.bytes.size(), .container = storage.add_container(container)};
}

/// Transparency is laid over white, as a file's is.
data::Container opaque(const Pixels& pixels) {
  if (pixels.channels % 2 == 1) return {pixels.bytes};
  const int64_t count = pixels.height * pixels.width;
  const auto rgb = std::make_shared<std::vector<uint8_t>>(count * 3);
  data::flatten(pixels.bytes.data(), count, {static_cast<int>(pixels.channels)}, rgb->data());
  return {*rgb, rgb};
}

}  // namespace

data::Dataset memory_images(std::span<const ImageSource> images, size_t first) {
  const auto storage = std::make_shared<data::Storage>("");
  data::Dataset dataset{.storage = storage};
  for (const ImageSource& image : images) {
    data::Item item{.name = fmt::format("#{}", first + dataset.items.size())};
    if (const auto* pixels = std::get_if<Pixels>(&image)) {
      check_shape(*pixels, item.name);
      item.location = add(*storage, opaque(*pixels));
      item.location.height = static_cast<uint16_t>(pixels->height);
      item.location.width = static_cast<uint16_t>(pixels->width);
      item.location.packing =
          pixels->channels == 1 ? data::Packing::grey : data::Packing::interleaved;
    } else {
      item.location = add(*storage, {std::get<FileBytes>(image).bytes});
    }
    dataset.items.push_back(std::move(item));
  }
  return dataset;
}

}  // namespace rectifier::api
