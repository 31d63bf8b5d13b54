// libpng is called directly because OpenCV lets it print its warnings, which many good files
// cause.
#include <png.h>

#include <cstring>
#include <vector>

#include "data/codecs.h"

namespace rectifier::data {
namespace {

struct Reader {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* text) { throw_damaged(text); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);

  Reader() = default;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
};

void take_bytes(png_structp png, png_bytep destination, size_t count) {
  Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) throw_damaged();
  std::memcpy(destination, rest.data(), count);
  rest = rest.subspan(count);
}

Image read_pixels(const Reader& reader, Size size) {
  png_set_expand(reader.png);
  png_set_scale_16(reader.png);
  png_set_gray_to_rgb(reader.png);
  const int passes = png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  const int channels = png_get_channels(reader.png, reader.info);
  const size_t row_bytes = static_cast<size_t>(size.width) * channels;

  Image image{size, std::vector<uint8_t>(row_bytes * size.height)};
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < size.height; ++y) {
      png_read_row(reader.png, &image.pixels[y * row_bytes], nullptr);
    }
  }
  if (channels == 4) {
    flatten(image.pixels.data(), size.pixels(), {.channels = 4}, image.pixels.data());
    image.pixels.resize(size.bytes());
  }
  return image;
}

}  // namespace

Raster decode_png(Bytes file, Extent extent) {
  const Reader reader;
  Bytes rest = file;
  png_set_read_fn(reader.png, &rest, take_bytes);
  png_set_user_limits(reader.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(reader.png, reader.info);
  const Size size = checked_size(png_get_image_height(reader.png, reader.info),
                                 png_get_image_width(reader.png, reader.info));
  if (extent == Extent::header) return {.original = size};
  constexpr size_t best_deflate_ratio = 1032;
  if (png_get_rowbytes(reader.png, reader.info) * size.height > file.size() * best_deflate_ratio) {
    throw_damaged();
  }

  Raster raster{read_pixels(reader, size), size};
  png_read_end(reader.png, reader.info);
  png_bytep exif = nullptr;
  png_uint_32 exif_size = 0;
  if (png_get_eXIf_1(reader.png, reader.info, &exif_size, &exif) != 0) {
    raster.orientation = exif_orientation({exif, exif_size});
  }
  return raster;
}

std::string encode_png(const Image& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.size.width;
  png.height = image.size.height;
  png.format = PNG_FORMAT_RGB;
  png.flags = PNG_IMAGE_FLAG_FAST;
  size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, 0);
  if (png_image_write_to_memory(&png, file.data(), &size, 0, image.pixels.data(), 0, nullptr) ==
      0) {
    fail("Cannot encode a PNG of {} x {} pixels ({}).", png.width, png.height, png.message);
  }
  file.resize(size);
  return file;
}

}  // namespace rectifier::data
