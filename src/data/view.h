#pragma once

#include <array>
#include <filesystem>
#include <vector>

#include "data/image.h"
#include "model/preprocessing.h"

namespace rectifier::data {

/// A picture is fitted to `frame`, and the network sees `input`, which is no larger, of that.
struct View {
  Size input;
  Size frame;
  model::Fit fit = model::Fit::crop;
  model::Filter filter = model::Filter::bilinear;
};

inline View view_of(Size input, const model::Preprocessing& preprocessing) {
  return {input,
          {preprocessing.frame_height, preprocessing.frame_width},
          preprocessing.fit,
          preprocessing.filter};
}

/// What is drawn at random for each use of a training image.
struct Augmentation {
  /// The input lies anywhere in the frame; otherwise at its centre.
  bool crop = true;
  /// If above 0, the frame is scaled until its short side is a number drawn from this range, the
  /// picture is fitted to that, and the input lies anywhere in the whole picture (He et al.).
  int min_side = 0;
  int max_side = 0;
  /// Moves the input by up to this many pixels each way. What lies outside the picture becomes 0.
  int shift = 0;
  /// Mirrors half of the samples.
  bool flip = true;
  /// The standard deviation of the factors on the colours' principal components; 0.1 in the papers.
  float colour_noise = 0;
  /// Mirrors each image in every second epoch, and not at random.
  bool alternate_flips = false;
  /// If above 0, the input shows a box of random proportions that has at least this share of the
  /// picture's area (Szegedy et al.). The sides above then say only how large pictures are kept.
  float crop_area = 0;
  /// The share of samples that have a box erased.
  float erase = 0;
  /// The alphas of the beta distributions that a second picture's share is drawn from, or 0.
  float mixup = 0;
  float cutmix = 0;
  /// The share of samples that are mixed, where one of those is set.
  float mix_share = 1;
};

/// Of the training images as fitted to the frame, on the 0-255 scale.
struct Statistics {
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
  /// frame height x frame width x 3.
  std::vector<float> mean_image;
  /// The colours' principal components as unit vectors, the largest first, and the square roots
  /// of their eigenvalues.
  std::array<std::array<float, 3>, 3> components{};
  std::array<float, 3> component_deviations{};
};

/// What the network is shown of a file in evaluation, before normalisation; padding is grey.
Image centre_view(const std::filesystem::path& path, const View& view);

}  // namespace rectifier::data
