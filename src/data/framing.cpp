#include "data/framing.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/resample.h"
#include "data/streams.h"

namespace rectifier::data {
namespace {

using model::Fit;

constexpr int max_side_pixels = 16384;

/// Covering rounds the long side down, as torchvision's Resize does.
Size fitted(Size original, Size frame, Fit fit) {
  if (fit == Fit::stretch) return frame;
  const auto scaled = [fit](int64_t side, int64_t numerator, int64_t denominator) {
    const int64_t rounding = fit == Fit::pad ? denominator / 2 : 0;
    return static_cast<int>(
        std::clamp<int64_t>((side * numerator + rounding) / denominator, 1, 1 << 30));
  };
  const bool wider =
      int64_t{original.width} * frame.height > int64_t{original.height} * frame.width;
  if (wider == (fit == Fit::crop)) {
    return {frame.height, scaled(original.width, frame.height, original.height)};
  }
  return {scaled(original.height, frame.width, original.width), frame.width};
}

/// Where the frame starts in the fitted picture. Halves round to even, as in torchvision's
/// CenterCrop.
int frame_start(int fitted, int frame) {
  return static_cast<int>(std::lrint((fitted - frame) / 2.0));
}

/// One direction of a picture that is fitted to a frame.
struct Axis {
  int kept;
  int fitted;
  int frame;
  bool cut;

  /// Sets a sample's corner and step from a place in the fitted picture.
  void place(int start, float& corner, float& step) const {
    const double scale = cut ? 1 : static_cast<double>(kept) / fitted;
    corner = static_cast<float>((start - (cut ? frame_start(fitted, frame) : 0)) * scale);
    step = static_cast<float>(scale);
  }
};

struct Axes {
  Axis x;
  Axis y;

  Axes(const Picture& picture, Size frame, Fit fit) {
    const Size size = fitted(picture.original, frame, fit);
    x = {picture.size.width, size.width, frame.width, picture.cut};
    y = {picture.size.height, size.height, frame.height, picture.cut};
  }
};

/// Where the input starts in the fitted picture and in the mean image.
struct Start {
  int picture;
  int mean;
};

Start centred(const Axis& axis, int input, int mean_length) {
  return {frame_start(axis.fitted, axis.frame) + (axis.frame - input) / 2,
          (mean_length - input) / 2};
}

/// One CenterCrop of the fitted picture, which can lie a pixel from the centre of its frame.
Start cropped_once(const Axis& axis, int input, int mean_length) {
  return {frame_start(axis.fitted, input), frame_start(mean_length, input)};
}

/// The mean image has the unscaled frame's size, and is cropped at the same relative place.
Start drawn(const Axis& axis, int input, int mean_length, bool whole, RandomStream& random) {
  const bool beyond_frame = whole && axis.fitted > axis.frame;
  const int origin = beyond_frame ? 0 : frame_start(axis.fitted, axis.frame);
  const int64_t slack = (beyond_frame ? axis.fitted : axis.frame) - input;
  const int64_t offset = random.below(slack + 1);
  const int64_t mean = slack == 0 ? 0 : (offset * (mean_length - input) + slack / 2) / slack;
  return {origin + static_cast<int>(offset), static_cast<int>(mean)};
}

Sample sample_at(const Picture& picture, const Axes& axes, Start x, Start y) {
  Sample sample{
      .pixels = picture.pixels, .width = picture.size.width, .height = picture.size.height};
  axes.x.place(x.picture, sample.left, sample.step_x);
  axes.y.place(y.picture, sample.top, sample.step_y);
  sample.mean_left = x.mean;
  sample.mean_top = y.mean;
  return sample;
}

/// A box of the input's proportions, stretched by up to 4:3 either way. After ten that do not fit
/// it is the largest at the centre, as in torchvision's RandomResizedCrop.
Sample resized_crop(const Picture& picture, const View& view, float least_area,
                    RandomStream& random) {
  const Size whole = fitted(picture.original, view.frame, view.fit);
  const double usual = static_cast<double>(view.input.width) / view.input.height;
  double height = std::min<double>(whole.height, whole.width / usual);
  double width = height * usual;
  double across = 0.5;
  double down = 0.5;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        static_cast<double>(whole.pixels()) * std::lerp(least_area, 1.0F, random.uniform());
    const double ratio = usual * std::pow(4.0 / 3, 2 * random.uniform() - 1);
    const double rows = std::sqrt(area / ratio);
    if (rows > whole.height || rows * ratio > whole.width) continue;
    height = rows;
    width = rows * ratio;
    across = random.uniform();
    down = random.uniform();
    break;
  }
  // In the pixels that are kept.
  height *= static_cast<double>(picture.size.height) / whole.height;
  width *= static_cast<double>(picture.size.width) / whole.width;
  Sample sample = centre_sample(picture, framing_of(view), view.input);
  sample.left = static_cast<float>(across * (picture.size.width - width));
  sample.top = static_cast<float>(down * (picture.size.height - height));
  sample.step_x = static_cast<float>(width / view.input.width);
  sample.step_y = static_cast<float>(height / view.input.height);
  return sample;
}

Sample shifted_crop(const Picture& picture, const View& view, const Augmentation& augmentation,
                    RandomStream& random) {
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random.below(high - low + 1));
  };
  const bool whole = augmentation.max_side > 0;
  const Size frame =
      whole ? Framing{view.frame}.frame_at(between(augmentation.min_side, augmentation.max_side))
            : view.frame;
  const Axes axes(picture, frame, view.fit);
  const auto start = [&](const Axis& axis, int input, int mean_length) {
    Start result = augmentation.crop ? drawn(axis, input, mean_length, whole, random)
                                     : centred(axis, input, mean_length);
    result.picture += between(-augmentation.shift, augmentation.shift);
    return result;
  };
  const Start x = start(axes.x, view.input.width, view.frame.width);
  const Start y = start(axes.y, view.input.height, view.frame.height);
  return sample_at(picture, axes, x, y);
}

void add_colour_noise(Sample& sample, const Statistics& statistics, float deviation,
                      RandomStream random) {
  for (size_t i = 0; i < 3; ++i) {
    const float amount = random.normal() * deviation * statistics.component_deviations[i];
    for (size_t c = 0; c < 3; ++c) sample.colour[c] += amount * statistics.components[i][c];
  }
}

/// Enlarging once makes every later use a plain crop, which is worth a few times the bytes. Under
/// scale jitter the samples are resampled anyway.
bool worth_scaling(Size original, Size target, Size result, const Framing& framing) {
  if (target.pixels() <= original.pixels()) return true;
  if (framing.min_side != framing.max_side) return false;
  // Back ends resample with the bilinear filter only.
  if (framing.filter == model::Filter::bicubic && !framing.whole()) return true;
  return result.pixels() <= std::max<int64_t>(4 * original.pixels(), 128 * 128);
}

}  // namespace

Size Framing::frame_at(int side) const {
  const int64_t short_side = std::min(frame.height, frame.width);
  return {static_cast<int>(frame.height * int64_t{side} / short_side),
          static_cast<int>(frame.width * int64_t{side} / short_side)};
}

Size Framing::target(Size original) const {
  return fitted(original, whole() ? frame_at(max_side) : frame, fit);
}

Image scaled(const Decoded& decoded, Size target, Size size, model::Filter filter) {
  const Size original = decoded.original;
  const double step_x = static_cast<double>(original.width) / decoded.reduction / target.width;
  const double step_y = static_cast<double>(original.height) / decoded.reduction / target.height;
  const Sample window{
      .pixels = decoded.image.pixels.data(),
      .width = decoded.image.size.width,
      .height = decoded.image.size.height,
      .left = decoded.left + static_cast<float>(frame_start(target.width, size.width) * step_x),
      .top = decoded.top + static_cast<float>(frame_start(target.height, size.height) * step_y),
      .step_x = static_cast<float>(step_x),
      .step_y = static_cast<float>(step_y)};
  return resample(window, size, filter);
}

OwnedPicture keep(Decoded decoded, const Framing& framing) {
  const Size original = decoded.original;
  const Size target = framing.target(original);
  const bool cut = !framing.whole() && framing.fit == Fit::crop;
  const Size size = cut ? framing.frame : target;
  if (size == original || !worth_scaling(original, target, size, framing)) {
    return {std::move(decoded.image), original, false};
  }
  return {scaled(decoded, target, size, framing.filter), original, cut};
}

Sample centre_sample(const Picture& picture, const Framing& framing, Size input) {
  const Axes axes(picture, framing.frame, framing.fit);
  // The bicubic filter marks timm's preprocessing, whose frames leave odd margins.
  const auto start = framing.filter == model::Filter::bicubic ? cropped_once : centred;
  return sample_at(picture, axes, start(axes.x, input.width, framing.frame.width),
                   start(axes.y, input.height, framing.frame.height));
}

Sample random_sample(const Picture& picture, const View& view, const Augmentation& augmentation,
                     const Statistics& statistics, uint64_t seed, uint64_t draw) {
  RandomStream random = view_stream(seed, Choice::place, draw);
  Sample sample = augmentation.crop_area > 0
                      ? resized_crop(picture, view, augmentation.crop_area, random)
                      : shifted_crop(picture, view, augmentation, random);
  sample.flip = augmentation.flip && random.below(2) == 1;
  sample.draw = draw;
  if (augmentation.colour_noise > 0) {
    add_colour_noise(sample, statistics, augmentation.colour_noise, {seed, Purpose::colour, draw});
  }
  return sample;
}

void check_view(const View& view, const Augmentation& augmentation) {
  const auto require_room = [&](Size frame) {
    if (view.input.height < 1 || view.input.width < 1 || frame.height < view.input.height ||
        frame.width < view.input.width) {
      refuse("An input of {} x {} does not fit in images resized to {} x {}; resize them to more.",
             view.input.height, view.input.width, frame.height, frame.width);
    }
  };
  require_room(view.frame);
  if (std::max({view.frame.height, view.frame.width, augmentation.max_side}) > max_side_pixels) {
    refuse("Images can be resized to at most {} pixels a side; choose less.", max_side_pixels);
  }
  if (augmentation.min_side > augmentation.max_side) {
    refuse("The short side is drawn from {} to {}; put the smaller number first.",
           augmentation.min_side, augmentation.max_side);
  }
  if (augmentation.max_side > 0) require_room(Framing{view.frame}.frame_at(augmentation.min_side));
  if (augmentation.shift < 0 ||
      augmentation.shift >= std::min(view.input.height, view.input.width)) {
    refuse("A shift of {} does not suit an input of {} x {}; choose one from 0 to below its size.",
           augmentation.shift, view.input.height, view.input.width);
  }
}

}  // namespace rectifier::data
