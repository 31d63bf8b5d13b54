#include "search/sketch.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/framing.h"
#include "data/storage.h"

namespace rectifier::search {

void sketch(const data::Dataset& dataset, size_t item, std::span<float> out) {
  static constexpr data::Size size{sketch_side, sketch_side};
  const data::Location& location = dataset.items[item].location;
  std::ranges::fill(out, 0);
  data::Image image;
  try {
    std::vector<uint8_t> buffer;
    const data::Decoded decoded = data::decode(location, dataset.storage->read(location, buffer),
                                               [](data::Size) { return size; });
    image = data::scaled(decoded, size, size, model::Filter::bilinear);
  } catch (const data::Unreadable&) {
    return;
  }
  for (size_t i = 0; i < image.pixels.size(); ++i)
    out[i / 3] += static_cast<float>(image.pixels[i]);
  const float mean = std::reduce(out.begin(), out.end()) / sketch_width;
  for (float& value : out) value -= mean;
  if (const float length = std::sqrt(dot(out, out)); length > 0) scale(out, 1 / length);
}

float sketch_distance(std::span<const float> first, std::span<const float> second) {
  float straight = 0;
  float mirrored = 0;
  for (int row = 0; row < sketch_width; row += sketch_side) {
    for (int column = 0; column < sketch_side; ++column) {
      const float same = first[row + column] - second[row + column];
      const float opposite = first[row + column] - second[row + sketch_side - 1 - column];
      straight += same * same;
      mirrored += opposite * opposite;
    }
  }
  return std::sqrt(std::min(straight, mirrored));
}

}  // namespace rectifier::search
