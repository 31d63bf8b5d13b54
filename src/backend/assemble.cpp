#include <algorithm>
#include <type_traits>
#include <vector>

#include "backend/backend.h"

namespace rectifier::backend {
namespace {

/// bf16, held as uint16_t, is summed in f32.
template <class T>
void assemble_on_host(int64_t pixels, const Patch& to, std::span<const Patch> parts) {
  constexpr bool narrow = std::is_same_v<T, uint16_t>;
  const auto at = [pixels](const Patch& patch, int image, int64_t pixel, int channel) {
    return static_cast<T*>(patch.first) +
           ((image - patch.images.begin) * pixels + pixel) * patch.stride + channel -
           patch.channels.begin;
  };
  std::vector<std::conditional_t<narrow, float, T>> sums(to.channels.size());
  for (int image = to.images.begin; image < to.images.end; ++image) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      // Unlike +0, it leaves every bit of a lone part as it was.
      std::ranges::fill(sums, -0.0F);
      for (const Patch& part : parts) {
        if (!part.images.contains(image)) continue;
        const T* from = at(part, image, pixel, part.channels.begin);
        auto* sum = sums.data() + (part.channels.begin - to.channels.begin);
        for (int i = 0, count = part.channels.size(); i < count; ++i) {
          if constexpr (narrow) {
            sum[i] += from_bf16(from[i]);
          } else {
            sum[i] += from[i];
          }
        }
      }
      T* result = at(to, image, pixel, to.channels.begin);
      if constexpr (narrow) {
        std::ranges::transform(sums, result, [](float sum) { return to_bf16(sum); });
      } else {
        std::ranges::copy(sums, result);
      }
    }
  }
}

}  // namespace

void Backend::assemble(ElementType type, int64_t pixels, const Patch& to,
                       std::span<const Patch> parts) {
  if (type == ElementType::bf16) return assemble_on_host<uint16_t>(pixels, to, parts);
  if (type == ElementType::f64) return assemble_on_host<double>(pixels, to, parts);
  assemble_on_host<float>(pixels, to, parts);
}

}  // namespace rectifier::backend
