#include "data/decode.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>

#include "data/codecs.h"

namespace rectifier::data {
namespace {

using namespace std::string_view_literals;

enum class Codec : uint8_t { none, jpeg, png, heif, opencv };

bool is_heif(std::string_view start) {
  if (start.size() < 12 || start.substr(4, 4) != "ftyp") return false;
  constexpr std::array brands{"heic"sv, "heix"sv, "hevc"sv, "mif1"sv, "msf1"sv, "avif"sv, "avis"sv};
  return std::ranges::count(brands, start.substr(8, 4)) > 0;
}

bool is_pnm(std::string_view start) {
  return start.size() > 3 && start[0] == 'P' && start[1] >= '1' && start[1] <= '6' &&
         " \t\r\n"sv.find(start[2]) != std::string_view::npos;
}

/// Text can start with "BM" too, but has no zero in the length of a header.
bool is_bmp(std::string_view start) {
  return start.size() > 17 && start.starts_with("BM") && start[17] == 0;
}

Codec codec_of(Bytes file) {
  const std::string_view start = as_text(file);
  if (start.starts_with("\xFF\xD8\xFF")) return Codec::jpeg;
  if (start.starts_with("\x89PNG")) return Codec::png;
  if (is_heif(start)) return Codec::heif;
  const bool webp = start.size() > 12 && start.starts_with("RIFF") && start.substr(8, 4) == "WEBP";
  constexpr std::array others{"GIF87a"sv, "GIF89a"sv, "II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv};
  const bool other =
      std::ranges::any_of(others, [&](auto mark) { return start.starts_with(mark); });
  return webp || other || is_pnm(start) || is_bmp(start) ? Codec::opencv : Codec::none;
}

Raster decode_raster(Bytes file, Extent extent, TargetSize target) {
  switch (codec_of(file)) {
    case Codec::jpeg:
      return decode_jpeg(file, extent, target);
    case Codec::png:
      return decode_png(file, extent);
    case Codec::heif:
      return decode_heif(file, extent);
    case Codec::opencv:
      return decode_with_opencv(file, extent);
    case Codec::none:
      break;
  }
  if (file.empty()) throw Unreadable("is empty");
  if (as_text(file).starts_with("version https://git-lfs")) {
    throw Unreadable("is a Git LFS pointer, not the image itself");
  }
  throw Unreadable("is not a JPEG, PNG, WebP, BMP, GIF, TIFF, PNM, AVIF or HEIC image");
}

/// How the upright picture is read from the stored one.
struct Turn {
  bool transposed;
  bool mirrored;
  bool upside_down;

  explicit Turn(int orientation)
      : transposed(orientation > 4),
        mirrored(orientation % 4 >= 2),
        upside_down(orientation % 4 == 3 || orientation % 4 == 0) {}
};

Image turned(const Image& stored, int orientation) {
  const Turn turn(orientation);
  const Size size = upright_size(stored.size, orientation);
  const int64_t stored_row = int64_t{stored.size.width} * 3;
  const int64_t across = turn.transposed ? stored_row : 3;
  const int64_t down = turn.transposed ? 3 : stored_row;
  Image upright{size, std::vector<uint8_t>(size.bytes())};
  // Strips keep the rows that a transposition reads in the processor's cache.
  constexpr int strip = 64;
  for (int first = 0; first < size.width; first += strip) {
    for (int y = 0; y < size.height; ++y) {
      const uint8_t* line = &stored.pixels[(turn.upside_down ? size.height - 1 - y : y) * down];
      for (int x = first; x < std::min(first + strip, size.width); ++x) {
        std::memcpy(&upright.pixels[(int64_t{y} * size.width + x) * 3],
                    line + (turn.mirrored ? size.width - 1 - x : x) * across, 3);
      }
    }
  }
  return upright;
}

}  // namespace

Size checked_size(int64_t height, int64_t width) {
  if (height <= 0 || width <= 0) throw_damaged();
  if (height > max_image_pixels / width) {
    throw Unreadable(fmt::format("claims {} x {} pixels, past the limit of {} megapixels", width,
                                 height, max_image_pixels / 1'000'000));
  }
  return {static_cast<int>(height), static_cast<int>(width)};
}

void throw_damaged(std::string_view detail) {
  throw Unreadable(detail.empty() ? "is damaged or cut short"
                                  : fmt::format("is damaged or cut short ({})", detail));
}

uint64_t tiff_tag(Bytes tiff, uint16_t tag, uint64_t otherwise) try {
  constexpr uint64_t long_type = 4;
  const Endian order = as_text(tiff).starts_with("MM") ? Endian::big : Endian::little;
  // BigTIFF has wider offsets and counts.
  const int word = number_at(tiff, 2, 2, order) == '+' ? 8 : 4;
  const int count_bytes = word == 8 ? 8 : 2;
  const uint64_t entry_bytes = 4 + 2 * word;
  const uint64_t directory = number_at(tiff, word, word, order);
  for (uint64_t i = 0; i < number_at(tiff, directory, count_bytes, order); ++i) {
    const Bytes entry = slice(tiff, directory + count_bytes + i * entry_bytes, entry_bytes);
    if (number_at(entry, 0, 2, order) != tag) continue;
    return number_at(entry, 4 + word, number_at(entry, 2, 2, order) == long_type ? 4 : 2, order);
  }
  return otherwise;
} catch (const Unreadable&) {
  return otherwise;
}

int exif_orientation(Bytes exif) {
  constexpr uint16_t orientation_tag = 274;
  const Bytes tiff = as_text(exif).starts_with("Exif\0\0"sv) ? exif.subspan(6) : exif;
  const uint64_t value = tiff_tag(tiff, orientation_tag, 1);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

template <class T>
void flatten(const T* pixels, int64_t count, const PixelFormat& format, uint8_t* rgb) {
  const bool has_alpha = format.channels % 2 == 0;
  const int colour_step = format.channels > 2 ? 1 : 0;
  const auto peak = static_cast<float>(format.peak);
  const float to_byte = 255 / peak;
  for (int64_t i = 0; i < count; ++i, pixels += format.channels, rgb += 3) {
    const float alpha = has_alpha ? static_cast<float>(pixels[format.channels - 1]) / peak : 1;
    const float gain = format.premultiplied ? to_byte : alpha * to_byte;
    const float white = (1 - alpha) * 255 + 0.5F;
    for (int c = 0; c < 3; ++c) {
      const auto value = static_cast<float>(pixels[colour_step * (format.blue_first ? 2 - c : c)]);
      rgb[c] = static_cast<uint8_t>(std::min(value * gain + white, 255.0F));
    }
  }
}

template void flatten(const uint8_t*, int64_t, const PixelFormat&, uint8_t*);
template void flatten(const uint16_t*, int64_t, const PixelFormat&, uint8_t*);

bool is_image(Bytes start) { return codec_of(start) != Codec::none; }

Decoded decode(Bytes file, TargetSize target) {
  Raster raster = decode_raster(file, Extent::pixels, target);
  Decoded result{
      raster.orientation == 1 ? std::move(raster.image) : turned(raster.image, raster.orientation),
      upright_size(raster.original, raster.orientation), raster.reduction};
  const auto overhang = [&](int reduced, int full) {
    return static_cast<float>(reduced * raster.reduction - full) /
           static_cast<float>(raster.reduction);
  };
  const Turn turn(raster.orientation);
  if (turn.mirrored) result.left = overhang(result.image.size.width, result.original.width);
  if (turn.upside_down) result.top = overhang(result.image.size.height, result.original.height);
  return result;
}

Image decode(Bytes file) { return decode(file, std::identity()).image; }

Size claimed_size(Bytes file) {
  const Raster raster = decode_raster(file, Extent::header, std::identity());
  return upright_size(raster.original, raster.orientation);
}

}  // namespace rectifier::data
