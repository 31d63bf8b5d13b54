#include "data/composing.h"

#include <algorithm>
#include <cmath>

#include "backend/arithmetic.h"
#include "data/resample.h"
#include "data/streams.h"

namespace rectifier::data {
namespace {

using Pixel = std::array<uint8_t, 3>;

// The ranges of Zhong et al.'s random erasing, as torchvision has them.
constexpr double least_erased = 0.02;
constexpr double most_erased = 1.0 / 3;
constexpr double most_erased_stretch = 3.3;

/// Beta(alpha, alpha) by Johnk's method, which is quick for the small alphas in use.
double beta(double alpha, RandomStream& random) {
  while (true) {
    const double log_x = std::log(random.uniform()) / alpha;
    const double log_y = std::log(random.uniform()) / alpha;
    if (std::exp(log_x) + std::exp(log_y) <= 1) return 1 / (1 + std::exp(log_y - log_x));
  }
}

/// A box with that share of the input around a random pixel, cut off at the edges (Yun et al.).
Box box_to_paste(double share, Size input, RandomStream& random) {
  const auto span = [&](int side) {
    const auto length = static_cast<int>(std::lround(side * std::sqrt(share)));
    const int start = static_cast<int>(random.below(side)) - length / 2;
    return std::pair(std::max(start, 0), std::min(start + length, side));
  };
  const auto [top, bottom] = span(input.height);
  const auto [left, right] = span(input.width);
  return {top, left, {bottom - top, right - left}};
}

Box box_to_erase(Size input, RandomStream& random) {
  const double area = std::lerp(least_erased, most_erased, random.uniform());
  const double stretch = std::pow(most_erased_stretch, 2 * random.uniform() - 1);
  const auto length = [](int side, double squared_share) {
    return std::clamp(static_cast<int>(std::lround(side * std::sqrt(squared_share))), 1, side);
  };
  const Size size{length(input.height, area * stretch), length(input.width, area / stretch)};
  return {static_cast<int>(random.below(input.height - size.height + 1)),
          static_cast<int>(random.below(input.width - size.width + 1)), size};
}

uint8_t* pixel_at(Image& image, int64_t y, int64_t x) {
  return &image.pixels[(y * image.size.width + x) * 3];
}

void fill(Image& image, const Box& box, const Pixel& colour) {
  for (int y = box.top; y < box.top + box.size.height; ++y) {
    for (int x = box.left; x < box.left + box.size.width; ++x) {
      std::ranges::copy(colour, pixel_at(image, y, x));
    }
  }
}

void mirror(Image& image) {
  for (int y = 0; y < image.size.height; ++y) {
    for (int x = 0, other = image.size.width - 1; x < other; ++x, --other) {
      std::swap_ranges(pixel_at(image, y, x), pixel_at(image, y, x) + 3, pixel_at(image, y, other));
    }
  }
}

/// The sample's pixels, before any flip.
Image paint(const Sample& sample, Size input, const Pixel& blank) {
  Image image = resample(sample, input);
  const auto outside = [](const backend::Taps& taps) { return taps.begin == taps.end; };
  for (int y = 0; y < input.height; ++y) {
    if (!outside({sample.top, sample.step_y, y, sample.height})) continue;
    fill(image, {y, 0, {1, input.width}}, blank);
  }
  for (int x = 0; x < input.width; ++x) {
    if (!outside({sample.left, sample.step_x, x, sample.width})) continue;
    fill(image, {0, x, {input.height, 1}}, blank);
  }
  return image;
}

void mix(Image& image, Image other, const Composition& composition) {
  if (const Box& box = composition.pasted; box.size.pixels() > 0) {
    for (int y = box.top; y < box.top + box.size.height; ++y) {
      std::copy_n(pixel_at(other, y, box.left), box.size.width * 3, pixel_at(image, y, box.left));
    }
    return;
  }
  constexpr int whole = 1 << 16;
  const auto share = static_cast<int>(std::lround(composition.share * whole));
  std::ranges::transform(image.pixels, other.pixels, image.pixels.begin(), [=](int own, int added) {
    return static_cast<uint8_t>((own * (whole - share) + added * share + whole / 2) / whole);
  });
}

}  // namespace

Composition draw_composition(const Augmentation& augmentation, Size input, int64_t positions,
                             uint64_t seed, uint64_t draw) {
  RandomStream random = view_stream(seed, Choice::composition, draw);
  Composition composition;
  if (random.uniform() < augmentation.erase) composition.erased = box_to_erase(input, random);
  if (augmentation.mixup + augmentation.cutmix == 0 || random.uniform() > augmentation.mix_share) {
    return composition;
  }
  if (augmentation.cutmix > 0 && (augmentation.mixup == 0 || random.below(2) == 0)) {
    composition.pasted = box_to_paste(beta(augmentation.cutmix, random), input, random);
    composition.share =
        static_cast<float>(composition.pasted.size.pixels()) / static_cast<float>(input.pixels());
  } else {
    // The smaller share, so that an epoch still shows every image.
    const double share = beta(augmentation.mixup, random);
    composition.share = static_cast<float>(std::min(share, 1 - share));
  }
  if (composition.share > 0) composition.partner = random.below(positions);
  return composition;
}

Sample compose(const Composition& composition, Sample sample, const Sample& partner, Size input,
               const std::array<float, 3>& blank, Image& canvas) {
  Pixel colour{};
  std::ranges::transform(blank, colour.begin(),
                         [](float level) { return static_cast<uint8_t>(std::lround(level)); });
  canvas = paint(sample, input, colour);
  if (composition.partner >= 0) {
    Image other = paint(partner, input, colour);
    if (partner.flip != sample.flip) mirror(other);  // the back end mirrors both
    mix(canvas, std::move(other), composition);
    sample.mixed_label = partner.label;
    sample.mixed_share = composition.share;
  }
  fill(canvas, composition.erased, colour);

  sample.pixels = canvas.pixels.data();
  sample.height = input.height;
  sample.width = input.width;
  sample.left = sample.top = 0;
  sample.step_x = sample.step_y = 1;
  sample.key = -1;
  return sample;
}

}  // namespace rectifier::data
