#pragma once

#include <cstdint>
#include <string_view>

#include "data/decode.h"

// What decode() is made of: a function for each library, and what they share.
namespace rectifier::data {

/// Pixels as the file stores them, before they are turned upright.
struct Raster {
  Image image;
  Size original;
  int reduction = 1;
  /// As in EXIF, 1 to 8.
  int orientation = 1;
};

/// With `header`, a Raster has no pixels.
enum class Extent : uint8_t { header, pixels };

Raster decode_jpeg(Bytes file, Extent extent, TargetSize target);
Raster decode_png(Bytes file, Extent extent);
/// HEIC and AVIF.
Raster decode_heif(Bytes file, Extent extent);
/// WebP, BMP, GIF, TIFF and PNM.
Raster decode_with_opencv(Bytes file, Extent extent);

/// Refuses a size past the limit. Call it before allocating.
Size checked_size(int64_t height, int64_t width);

[[noreturn]] void throw_damaged(std::string_view detail = {});

/// A number in the first directory of a TIFF file or an EXIF block.
uint64_t tiff_tag(Bytes tiff, uint16_t tag, uint64_t otherwise);

/// From an EXIF block, with or without its "Exif" prefix; 1 if it has no valid one.
int exif_orientation(Bytes exif);

inline Size upright_size(Size stored, int orientation) {
  return orientation > 4 ? Size{stored.width, stored.height} : stored;
}

struct PixelFormat {
  /// Grey, grey and alpha, colour, or colour and alpha.
  int channels = 3;
  /// The value of white.
  uint32_t peak = 255;
  bool blue_first = false;
  bool premultiplied = false;
};

/// Scales `count` pixels to 8-bit RGB and lays them over white. T is uint8_t or uint16_t.
template <class T>
void flatten(const T* pixels, int64_t count, const PixelFormat& format, uint8_t* rgb);

}  // namespace rectifier::data
