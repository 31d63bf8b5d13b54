// libjpeg-turbo is called directly because OpenCV fills a cut or damaged JPEG with grey and
// reports success.
#include <cstdio>
// jpeglib.h needs FILE.
#include <jpeglib.h>
// jerror.h needs jpeglib.h's settings.
#include <jerror.h>

#include <array>
#include <vector>

#include "data/codecs.h"

namespace rectifier::data {
namespace {

/// A reduced picture must still be this many times the target's size, for the antialiasing filter
/// to hide the difference.
constexpr int reducing_gap = 3;
constexpr int exif_marker = JPEG_APP0 + 1;

[[noreturn]] void on_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  throw_damaged(message.data());
}

/// Stops at the warnings that mean lost pixels. Cameras cause many of the others.
void on_message(j_common_ptr codec, int /*level*/) {
  const auto& state = *reinterpret_cast<j_decompress_ptr>(codec);
  switch (codec->err->msg_code) {
    case JWRN_JPEG_EOF:
      // A single Huffman scan that lacks only its end mark is whole. If it lacks more,
      // JWRN_HIT_MARKER follows.
      if (state.output_scan_number == 1 && state.arith_code == 0 && state.progressive_mode == 0 &&
          state.comps_in_scan == state.num_components) {
        return;
      }
      throw_damaged();
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_ARITH_BAD_CODE:
    case JWRN_MUST_RESYNC:
      throw_damaged();
    default:
      return;
  }
}

struct Decompressor {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct codec{};

  Decompressor() {
    codec.err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    jpeg_create_decompress(&codec);
  }
  ~Decompressor() { jpeg_destroy_decompress(&codec); }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
};

int orientation_of(const jpeg_decompress_struct& codec) {
  for (const auto* marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const Bytes block(marker->data, marker->data_length);
    if (as_text(block).starts_with("Exif")) return exif_orientation(block);
  }
  return 1;
}

int reduction_for(Size original, Size target) {
  int reduction = 8;
  while (reduction > 1 && (original.width / reduction / reducing_gap < target.width ||
                           original.height / reduction / reducing_gap < target.height)) {
    reduction /= 2;
  }
  return reduction;
}

/// Adobe's CMYK is stored inverted, so a colour is its ink's value times black's.
template <class T>
void inks_to_rgb(std::vector<T>& row, uint32_t peak) {
  for (size_t x = 0; x < row.size() / 4; ++x) {
    const uint32_t black = row[x * 4 + 3];
    for (size_t c = 0; c < 3; ++c) row[x * 3 + c] = (row[x * 4 + c] * black + peak / 2) / peak;
  }
}

void read_row(jpeg_decompress_struct& codec, uint8_t* row) { jpeg_read_scanlines(&codec, &row, 1); }

void read_row(jpeg_decompress_struct& codec, uint16_t* row) {
  auto* signed_row = reinterpret_cast<J12SAMPROW>(row);
  codec.data_precision <= 12 ? jpeg12_read_scanlines(&codec, &signed_row, 1)
                             : jpeg16_read_scanlines(&codec, &row, 1);
}

template <class T>
void read_converted_row(jpeg_decompress_struct& codec, uint8_t* rgb) {
  std::vector<T> row(size_t{codec.output_width} * codec.output_components);
  read_row(codec, row.data());
  const uint32_t peak = (1U << codec.data_precision) - 1;
  if (codec.output_components == 4) inks_to_rgb(row, peak);
  flatten(row.data(), codec.output_width, {codec.output_components == 1 ? 1 : 3, peak}, rgb);
}

Image read_pixels(jpeg_decompress_struct& codec) {
  Image image{checked_size(codec.output_height, codec.output_width)};
  const size_t row_bytes = size_t{codec.output_width} * 3;
  // Growing row by row touches no more memory than the file has data for.
  image.pixels.reserve(image.size.bytes());
  for (int y = 0; y < image.size.height; ++y) {
    image.pixels.resize((y + 1) * row_bytes);
    uint8_t* rgb = &image.pixels[y * row_bytes];
    if (codec.data_precision == 8 && codec.output_components == 3) {
      read_row(codec, rgb);
    } else if (codec.data_precision <= 8) {
      read_converted_row<uint8_t>(codec, rgb);
    } else {
      read_converted_row<uint16_t>(codec, rgb);
    }
  }
  return image;
}

}  // namespace

Raster decode_jpeg(Bytes file, Extent extent, TargetSize target) {
  Decompressor decompressor;
  jpeg_decompress_struct& codec = decompressor.codec;
  jpeg_mem_src(&codec, file.data(), file.size());
  jpeg_save_markers(&codec, exif_marker, 0xFFFF);
  jpeg_read_header(&codec, TRUE);

  Raster raster;
  raster.original = checked_size(codec.image_height, codec.image_width);
  raster.orientation = orientation_of(codec);
  if (extent == Extent::header) return raster;
  const Size upright = upright_size(raster.original, raster.orientation);
  raster.reduction = reduction_for(upright, target(upright));
  codec.scale_num = 1;
  codec.scale_denom = raster.reduction;
  codec.out_color_space = codec.num_components == 4 ? JCS_CMYK : JCS_RGB;
  if (codec.num_components == 1 && codec.data_precision != 8) codec.out_color_space = JCS_GRAYSCALE;
  jpeg_start_decompress(&codec);
  // Lossless JPEG cannot be reduced.
  if (codec.output_width == codec.image_width) raster.reduction = 1;
  raster.image = read_pixels(codec);
  return raster;
}

}  // namespace rectifier::data
