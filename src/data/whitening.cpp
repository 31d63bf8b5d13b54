#include "data/whitening.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/eigenvectors.h"
#include "data/resample.h"

namespace rectifier::data {
namespace {

constexpr int largest_kernel = 11;
constexpr int patches_along_side = 8;
// As shares of a pixel's power: what limits the gain, and what counts as no signal at all.
constexpr double noise_floor = 5e-4;
constexpr double silence = 1e-7;

/// The mean product of each pair of a patch's normalised values.
class PatchMoments {
 public:
  PatchMoments(Size input, const model::Normalisation& normalisation, int kernel)
      : input_(input),
        normalisation_(normalisation),
        kernel_(kernel),
        patch_(3UL * kernel * kernel),
        sums_(patch_.size(), patch_) {}

  void add(const Sample& sample) {
    const Image image = resample(sample, input_);
    // Odd, so that the patches do not all lie alike in a JPEG's blocks.
    const auto stride = [](int side) { return side / patches_along_side | 1; };
    for (int top = 0; top + kernel_ <= input_.height; top += stride(input_.height)) {
      for (int left = 0; left + kernel_ <= input_.width; left += stride(input_.width)) {
        cut(sample, image, top, left);
        for (size_t i = 0; i < patch_.size(); ++i) {
          for (size_t j = 0; j < patch_.size(); ++j) sums_[i][j] += patch_[i] * patch_[j];
        }
        ++patches_;
      }
    }
  }

  std::vector<Eigenvector> components() const {
    std::vector<Eigenvector> found = eigenvectors(sums_);
    for (Eigenvector& component : found) component.value /= std::max(patches_, 1.0);
    return found;
  }

 private:
  void cut(const Sample& sample, const Image& image, int top, int left) {
    const bool mean_image = normalisation_.mean.size() > 3;
    auto value = patch_.begin();
    for (int channel = 0; channel < 3; ++channel) {
      for (int64_t y = top; y < top + kernel_; ++y) {
        for (int64_t x = left; x < left + kernel_; ++x) {
          const int64_t place =
              (sample.mean_top + y) * normalisation_.mean_width + sample.mean_left + x;
          const double mean = normalisation_.mean[(mean_image ? place * 3 : 0) + channel];
          *value++ = (image.pixels[(y * input_.width + x) * 3 + channel] - mean) *
                     normalisation_.scale[channel];
        }
      }
    }
  }

  Size input_;
  const model::Normalisation& normalisation_;
  int kernel_;
  std::vector<double> patch_;
  std::vector<std::vector<double>> sums_;
  double patches_ = 0;
};

}  // namespace

std::vector<float> whitening_filters(Loader loader, Size input,
                                     const model::Normalisation& normalisation, int kernel,
                                     int filters) {
  if (const int most = std::min({largest_kernel, input.height, input.width}); kernel > most) {
    refuse("A whitening layer's kernel can be at most {} here, not {}; choose another init.", most,
           kernel);
  }
  PatchMoments moments(input, normalisation, kernel);
  while (const Batch* batch = loader.next()) {
    for (const Sample& sample : batch->samples) moments.add(sample);
  }
  const std::vector<Eigenvector> components = moments.components();
  const auto size = static_cast<int>(components.size());
  double power = 0;
  for (const Eigenvector& component : components) power += component.value / size;

  std::vector<float> weights;
  for (int filter = 0; filter < filters; ++filter) {
    const Eigenvector& component = components[filter % size];
    const double sign = filter / size % 2 == 0 ? 1 : -1;
    // Grey images say nothing of colour, so a model of them must not amplify it.
    const double gain = component.value > silence * power
                            ? sign / std::sqrt(component.value + noise_floor * power)
                            : 0;
    for (const double element : component.direction) {
      weights.push_back(static_cast<float>(gain * element));
    }
  }
  return weights;
}

}  // namespace rectifier::data
