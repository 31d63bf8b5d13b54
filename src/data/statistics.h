#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "data/bytes.h"
#include "data/framing.h"

namespace rectifier::data {

/// Sums over pictures as they lie in the frame. They are whole numbers, so the order of the
/// pictures and the number of threads make no difference, and a part can be taken out again.
class PixelSums {
 public:
  explicit PixelSums(const Framing& framing);
  /// From saved().
  PixelSums(const Framing& framing, Bytes saved);

  void add(const Picture& picture);
  /// `sign` is 1 or -1.
  void add(const PixelSums& other, int sign);

  std::vector<uint8_t> saved() const;
  Statistics statistics() const;

 private:
  void add_window(const uint8_t* pixels, int64_t stride, int top, int left, Size size);
  std::vector<uint32_t> coverage() const;

  Framing framing_;
  /// Frame height x width x 3. With at most max_files pictures these cannot overflow.
  std::vector<uint32_t> sums_;
  /// (Height + 1) x (width + 1): +1 and -1 at each picture's corners, which sum to the number of
  /// pictures on a pixel.
  std::vector<uint32_t> corners_;
  /// [c][d] sums channel c times channel d.
  std::array<uint64_t, 9> products_{};
};

}  // namespace rectifier::data
