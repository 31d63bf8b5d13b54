#include "data/thumbnail.h"

#include <opencv2/imgcodecs.hpp>

#include <algorithm>
#include <utility>

#include "data/framing.h"
#include "data/storage.h"

namespace rectifier::data {
namespace {

constexpr int longest_lossless_side = 64;
constexpr int jpeg_quality = 82;

int long_side(Size size) { return std::max(size.height, size.width); }

std::string encode_jpeg(Image image) {
  for (size_t i = 0; i < image.pixels.size(); i += 3) {
    std::swap(image.pixels[i], image.pixels[i + 2]);  // OpenCV's blue comes first
  }
  std::vector<uint8_t> file;
  cv::imencode(".jpg", cv::Mat(image.size.height, image.size.width, CV_8UC3, image.pixels.data()),
               file, {cv::IMWRITE_JPEG_QUALITY, jpeg_quality, cv::IMWRITE_JPEG_OPTIMIZE, 1});
  return std::string(as_text(file));
}

}  // namespace

std::string thumbnail(const Dataset& dataset, size_t item, int side) {
  const Framing framing{.frame = {side, side}, .fit = model::Fit::pad};
  const auto target = [&](Size original) {
    return long_side(original) <= side ? original : framing.target(original);
  };
  const Location& location = dataset.items[item].location;
  std::vector<uint8_t> buffer;
  const Decoded decoded = decode(location, dataset.storage->read(location, buffer), target);
  const Size size = target(decoded.original);
  const Image image = scaled(decoded, size, size, framing.filter);
  return long_side(size) <= longest_lossless_side ? encode_png(image) : encode_jpeg(image);
}

}  // namespace rectifier::data
