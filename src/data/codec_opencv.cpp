#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <exception>
#include <vector>

#include "data/codecs.h"

namespace rectifier::data {
namespace {

/// OpenCV has no call that reads a header alone, but it allocates the picture right after the
/// header and through the destination's allocator. This one checks the size there.
class CheckingAllocator : public cv::MatAllocator {
 public:
  cv::UMatData* allocate(int dimensions, const int* sizes, int type, void* data, size_t* step,
                         cv::AccessFlag access, cv::UMatUsageFlags usage) const override {
    refusal = nullptr;
    try {
      checked_size(sizes[0], sizes[1]);
    } catch (const Unreadable&) {
      refusal = std::current_exception();
      throw;
    }
    return standard_->allocate(dimensions, sizes, type, data, step, access, usage);
  }
  bool allocate(cv::UMatData* data, cv::AccessFlag access, cv::UMatUsageFlags use) const override {
    return standard_->allocate(data, access, use);
  }
  void deallocate(cv::UMatData* data) const override { standard_->deallocate(data); }

  mutable std::exception_ptr refusal;

 private:
  cv::MatAllocator* standard_ = cv::Mat::getStdAllocator();
};

/// The value of white in a binary PGM or PPM, which OpenCV leaves unscaled: the header's third
/// number.
uint32_t pnm_peak(std::string_view file) {
  uint32_t number = 0;
  size_t at = 2;
  for (int found = 0; found < 3 && at < file.size();) {
    if (file[at] == '#') {
      at = file.find_first_of("\r\n", at);
    } else if (std::isdigit(static_cast<uint8_t>(file[at])) == 0) {
      ++at;
    } else {
      at = std::from_chars(&file[at], file.data() + file.size(), number).ptr - file.data();
      ++found;
    }
  }
  return std::max(number, 1U);
}

PixelFormat format_of(const cv::Mat& decoded, std::string_view file) {
  if (decoded.depth() != CV_8U && decoded.depth() != CV_16U) {
    throw Unreadable("has signed or floating-point pixels, whose range is not known");
  }
  const bool wide = decoded.depth() == CV_16U;
  PixelFormat format{decoded.channels(), wide ? 65535U : 255U, true};
  if (file[0] == 'P' && (wide || file[1] == '5' || file[1] == '6')) format.peak = pnm_peak(file);
  // libtiff multiplies 8-bit colours by their alpha.
  format.premultiplied = !wide && (file.starts_with("II") || file.starts_with("MM"));
  return format;
}

/// OpenCV turns a TIFF upright itself; of the other formats only WebP holds an orientation.
int webp_orientation(Bytes file) {
  if (!as_text(file).starts_with("RIFF")) return 1;
  for (uint64_t at = 12; at + 8 <= file.size();) {
    const uint64_t length = number_at(file, at + 4, 4);
    if (as_text(file).substr(at, 4) == "EXIF") return exif_orientation(slice(file, at + 8, length));
    at += 8 + length + length % 2;
  }
  return 1;
}

}  // namespace

Raster decode_with_opencv(Bytes file) {
  [[maybe_unused]] static const bool configured = [] {
    cv::setNumThreads(0);
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    return true;
  }();
  CheckingAllocator allocator;
  cv::Mat destination;
  destination.allocator = &allocator;
  cv::Mat decoded;
  try {
    const cv::_InputArray source(file.data(), static_cast<int>(file.size()));
    decoded = cv::imdecode(source, cv::IMREAD_UNCHANGED, &destination);
  } catch (const cv::Exception& error) {
    if (error.func == "validateInputImageSize") {
      throw Unreadable(fmt::format("claims a size past the limit of {} megapixels",
                                   max_image_pixels / 1'000'000));
    }
  }
  if (allocator.refusal) std::rethrow_exception(allocator.refusal);
  if (decoded.empty()) throw_damaged();

  const PixelFormat format = format_of(decoded, as_text(file));
  const Size size{decoded.rows, decoded.cols};
  Raster raster{{size, std::vector<uint8_t>(size.bytes())}, size, 1, webp_orientation(file)};
  for (int y = 0; y < size.height; ++y) {
    uint8_t* rgb = &raster.image.pixels[static_cast<size_t>(y) * size.width * 3];
    if (decoded.depth() == CV_16U) {
      flatten(decoded.ptr<uint16_t>(y), size.width, format, rgb);
    } else {
      flatten(decoded.ptr<uint8_t>(y), size.width, format, rgb);
    }
  }
  return raster;
}

}  // namespace rectifier::data
