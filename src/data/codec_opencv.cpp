#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <vector>

#include "data/codecs.h"

namespace rectifier::data {
namespace {

/// What must be known of a file before and after OpenCV decodes it. OpenCV has no call that reads
/// a header alone, and passes some values on as they are stored.
struct Header {
  Size size;
  /// The value of white in blue, green and red, if not the largest of the type.
  cv::Scalar white;
  bool inverted_if_wide = false;
  bool premultiplied_if_narrow = false;
  bool readable_if_wide = true;
  /// OpenCV turns a TIFF upright itself.
  int orientation = 1;
};

Size size_of(uint64_t height, uint64_t width) {
  return checked_size(static_cast<int64_t>(height), static_cast<int64_t>(width));
}

Header bmp_header(Bytes file) {
  if (number_at(file, 14, 4) < 40) return {size_of(number_at(file, 20, 2), number_at(file, 18, 2))};
  const int64_t height = static_cast<int32_t>(number_at(file, 22, 4));
  Header header{size_of(std::abs(height), number_at(file, 18, 4))};
  if (number_at(file, 28, 2) == 16) {
    const bool six_green_bits = number_at(file, 30, 4) == 3 && number_at(file, 58, 4) == 0x07E0;
    header.white = {248, six_green_bits ? 252.0 : 248.0, 248};
  }
  return header;
}

Header pnm_header(std::string_view file) {
  const bool bitmap = file[1] == '1' || file[1] == '4';
  std::array<uint32_t, 3> numbers{};  // width, height, white
  for (size_t found = 0, at = 2; found < (bitmap ? 2 : 3) && at < file.size();) {
    if (file[at] == '#') {
      at = file.find_first_of("\r\n", at);
    } else if (std::isdigit(static_cast<uint8_t>(file[at])) == 0) {
      ++at;
    } else {
      at = std::from_chars(&file[at], &file.back() + 1, numbers[found++]).ptr - file.data();
    }
  }
  const bool scaled_already = file[1] < '5' && numbers[2] < 256;
  return {size_of(numbers[1], numbers[0]), cv::Scalar::all(scaled_already ? 0 : numbers[2])};
}

Header tiff_header(Bytes file) {
  enum Tag : uint16_t { width = 256, height = 257, photometric = 262, samples = 277, planar = 284 };
  enum Photometric : uint8_t { white_is_zero, black_is_zero, rgb };
  const uint64_t channels = tiff_tag(file, samples, 1);
  const uint64_t colours = tiff_tag(file, photometric, black_is_zero);
  if (channels == 2) throw Unreadable("is a kind of TIFF that cannot be read (grey with alpha)");
  return {.size = size_of(tiff_tag(file, height, 0), tiff_tag(file, width, 0)),
          .inverted_if_wide = colours == white_is_zero,
          .premultiplied_if_narrow = true,
          .readable_if_wide = colours <= rgb && (channels == 1 || tiff_tag(file, planar, 1) == 1)};
}

Header webp_header(Bytes file) {
  const std::string_view kind = as_text(slice(file, 12, 4));
  constexpr uint64_t side = 0x3FFF;
  if (kind == "VP8 ")
    return {size_of(number_at(file, 28, 2) & side, number_at(file, 26, 2) & side)};
  if (kind == "VP8L") {
    const uint64_t bits = number_at(file, 21, 4);
    return {size_of((bits >> 14 & side) + 1, (bits & side) + 1)};
  }
  Header header{size_of(number_at(file, 27, 3) + 1, number_at(file, 24, 3) + 1)};
  for (uint64_t at = 12; at + 8 <= file.size();) {
    const uint64_t length = number_at(file, at + 4, 4);
    if (as_text(file).substr(at, 4) == "EXIF") {
      header.orientation = exif_orientation(slice(file, at + 8, length));
    }
    at += 8 + length + length % 2;
  }
  return header;
}

Header header_of(Bytes file) {
  switch (file[0]) {
    case 'B':
      return bmp_header(file);
    case 'G':
      return {size_of(number_at(file, 8, 2), number_at(file, 6, 2))};
    case 'P':
      return pnm_header(as_text(file));
    case 'R':
      return webp_header(file);
    default:
      return tiff_header(file);
  }
}

cv::Mat decode_quietly(Bytes file) try {
  [[maybe_unused]] static const bool configured = [] {
    cv::setNumThreads(0);
    cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
    return true;
  }();
  return cv::imdecode({file.data(), static_cast<int>(file.size())}, cv::IMREAD_UNCHANGED);
} catch (const cv::Exception&) {
  return {};
}

}  // namespace

Raster decode_with_opencv(Bytes file, Extent extent) {
  const Header header = header_of(file);
  if (extent == Extent::header) return {.original = header.size, .orientation = header.orientation};
  cv::Mat decoded = decode_quietly(file);
  const bool wide = decoded.empty() || decoded.depth() != CV_8U;
  if (wide && !header.readable_if_wide) {
    throw Unreadable("is damaged, or is a kind of TIFF that cannot be read");
  }
  if (decoded.empty()) throw_damaged();
  if (wide && decoded.depth() != CV_16U) {
    throw Unreadable("has signed or floating-point pixels, whose range is not known");
  }
  const PixelFormat format{decoded.channels(), wide ? 65535U : 255U, true,
                           !wide && header.premultiplied_if_narrow};
  if (wide && header.inverted_if_wide) cv::bitwise_not(decoded, decoded);
  if (const cv::Scalar& white = header.white; white[0] > 0 && white[0] != format.peak) {
    const double peak = format.peak;
    cv::multiply(decoded, cv::Scalar(peak / white[0], peak / white[1], peak / white[2], 1),
                 decoded);
  }

  const Size size{decoded.rows, decoded.cols};
  Raster raster{{size, std::vector<uint8_t>(size.bytes())}, size, 1, header.orientation};
  for (int y = 0; y < size.height; ++y) {
    uint8_t* rgb = &raster.image.pixels[static_cast<size_t>(y) * size.width * 3];
    if (wide) {
      flatten(decoded.ptr<uint16_t>(y), size.width, format, rgb);
    } else {
      flatten(decoded.ptr<uint8_t>(y), size.width, format, rgb);
    }
  }
  return raster;
}

}  // namespace rectifier::data
