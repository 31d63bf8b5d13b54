#include <libheif/heif.h>

#include <memory>

#include "data/codecs.h"

namespace rectifier::data {
namespace {

void check(const heif_error& error) {
  if (error.code == heif_error_Unsupported_feature) {
    throw Unreadable("is a kind of HEIF image that cannot be read");
  }
  if (error.code != heif_error_Ok) throw_damaged();
}

/// libheif makes do with data that end early, so the lengths of the outer boxes are checked here.
void require_whole_boxes(Bytes file) {
  for (uint64_t at = 0; at + 8 <= file.size();) {
    uint64_t length = number_at(file, at, 4, Endian::big);
    if (length == 1) length = number_at(file, at + 8, 8, Endian::big);
    if (length == 0) return;
    if (length > file.size() - at) throw_damaged();
    if (as_text(file).substr(at + 4, 4) == "mdat") return;
    at += length;
  }
}

Image flattened(const heif_image* decoded, PixelFormat format) {
  constexpr heif_channel channel = heif_channel_interleaved;
  Image image{checked_size(heif_image_get_height(decoded, channel),
                           heif_image_get_width(decoded, channel))};
  image.pixels.resize(image.size.bytes());
  format.peak = (1U << heif_image_get_bits_per_pixel_range(decoded, channel)) - 1;
  int stride = 0;
  const uint8_t* row = heif_image_get_plane_readonly(decoded, channel, &stride);
  for (int64_t y = 0; y < image.size.height; ++y, row += stride) {
    uint8_t* rgb = &image.pixels[y * image.size.width * 3];
    if (format.peak > 255) {
      flatten(reinterpret_cast<const uint16_t*>(row), image.size.width, format, rgb);
    } else {
      flatten(row, image.size.width, format, rgb);
    }
  }
  return image;
}

}  // namespace

Raster decode_heif(Bytes file, Extent extent) {
  require_whole_boxes(file);
  static const heif_error started = heif_init(nullptr);
  check(started);
  const std::unique_ptr<heif_context, decltype(&heif_context_free)> context(heif_context_alloc(),
                                                                            heif_context_free);
  heif_context_set_max_decoding_threads(context.get(), 0);
  check(
      heif_context_read_from_memory_without_copy(context.get(), file.data(), file.size(), nullptr));

  heif_image_handle* handle = nullptr;
  check(heif_context_get_primary_image_handle(context.get(), &handle));
  const std::shared_ptr<heif_image_handle> handle_owner(handle, heif_image_handle_release);
  const Size size =
      checked_size(heif_image_handle_get_height(handle), heif_image_handle_get_width(handle));
  if (extent == Extent::header) return {.original = size};

  const bool alpha = heif_image_handle_has_alpha_channel(handle) != 0;
  heif_chroma chroma = alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
  if (heif_image_handle_get_luma_bits_per_pixel(handle) > 8) {
    chroma = alpha ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RRGGBB_LE;
  }
  // libheif turns the picture upright itself.
  heif_image* decoded = nullptr;
  check(heif_decode_image(handle, &decoded, heif_colorspace_RGB, chroma, nullptr));
  const std::shared_ptr<heif_image> decoded_owner(decoded, heif_image_release);

  Raster raster{
      flattened(decoded, {.channels = alpha ? 4 : 3,
                          .premultiplied = heif_image_handle_is_premultiplied_alpha(handle) != 0})};
  raster.original = raster.image.size;
  return raster;
}

}  // namespace rectifier::data
