#pragma once

#include "base/function_ref.h"
#include "data/bytes.h"
#include "data/image.h"

// The one decoder. Everything here throws Unreadable.
namespace rectifier::data {

struct Decoded {
  Image image;
  /// Upright and at full size.
  Size original;
  /// A pixel of `image` covers this many of the original's each way.
  int reduction = 1;
  /// Where the original's corner lies in `image`, whose edge pixels can overhang it.
  float left = 0;
  float top = 0;
};

/// Given a picture's upright size, the size that it is about to be scaled to.
using TargetSize = FunctionRef<Size(Size original)>;

/// How many bytes is_image() needs.
constexpr size_t signature_bytes = 32;

/// Whether the first bytes of a file are those of a format that decode() reads.
bool is_image(Bytes start);

/// May give a reduced picture where that makes no visible difference at the target size.
Decoded decode(Bytes file, TargetSize target);

/// At full size.
Image decode(Bytes file);

/// From the header alone.
Size claimed_size(Bytes file);

}  // namespace rectifier::data
