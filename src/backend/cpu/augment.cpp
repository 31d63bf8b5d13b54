// Samples to the first layer's input, a row at a time.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "backend/arithmetic.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

/// Red, green, blue and a lane that is ignored.
using Pixel = float __attribute__((vector_size(4 * sizeof(float))));

/// One thread's buffers. They grow to the widest image met, and then stay.
struct RowBuffers {
  std::vector<float> blended;  ///< source pixels, resampled vertically
  std::vector<float> pixels;   ///< a row of the input, before folding
  std::vector<float> folded;
  std::vector<Taps> columns;
};

bool is_plain_crop(const Sample& sample) {
  return sample.step_x == 1 && sample.step_y == 1 && sample.left == std::floor(sample.left) &&
         sample.top == std::floor(sample.top);
}

/// The columns [begin, end) of a row that lie in the picture.
struct Span {
  int begin = 0;
  int end = 0;
};

Span crop_row(const Sample& sample, int row, int width, float* pixels) {
  const int64_t y = row + static_cast<int64_t>(sample.top);
  const auto left = static_cast<int>(sample.left);
  const Span span{std::max(0, -left), std::min(width, sample.width - left)};
  if (y < 0 || y >= sample.height || span.begin >= span.end) return {};
  const uint8_t* source = sample.pixels + (y * sample.width + left + span.begin) * 3;
  std::copy_n(source, 3 * (span.end - span.begin), pixels + ptrdiff_t{3} * span.begin);
  return span;
}

Span resample_row(const Sample& sample, int row, RowBuffers& buffers) {
  const std::vector<Taps>& columns = buffers.columns;
  const auto inside = [](const Taps& taps) { return taps.begin < taps.end; };
  const auto first = std::ranges::find_if(columns, inside);
  const auto last = std::find_if_not(first, columns.end(), inside);
  const Taps rows(sample.top, sample.step_y, row, sample.height);
  if (first == last || !inside(rows)) return {};

  const int64_t left = first->begin;
  const int64_t count = 3 * ((last - 1)->end - left);
  buffers.blended.assign(count, 0);
  float* blended = buffers.blended.data();
  float row_weight = 0;
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    const float weight = rows.weight(static_cast<int>(y));
    const uint8_t* source = sample.pixels + (y * sample.width + left) * 3;
    for (int64_t i = 0; i < count; ++i) blended[i] += weight * static_cast<float>(source[i]);
    row_weight += weight;
  }
  float* pixel = &buffers.pixels[3 * (first - columns.begin())];
  for (auto taps = first; taps != last; ++taps, pixel += 3) {
    float sums[3] = {};
    float total = 0;
    for (int x = taps->begin; x < taps->end; ++x) {
      const float weight = taps->weight(x);
      for (int c = 0; c < 3; ++c) sums[c] += weight * blended[3 * (x - left) + c];
      total += weight;
    }
    const float share = 1 / (total * row_weight);
    for (int c = 0; c < 3; ++c) pixel[c] = sums[c] * share;
  }
  return {static_cast<int>(first - columns.begin()), static_cast<int>(last - columns.begin())};
}

class AugmentKernel final : public Kernel {
 public:
  AugmentKernel(const Machine& machine, const Program& program, const Augment& op)
      : machine_(machine),
        program_(program),
        op_(op),
        bands_(op.folded.height,
               divide_up(op.folded.height, divide_up(machine.wanted_tasks(), program.batch))),
        buffers_(machine.threads()) {
    for (RowBuffers& buffers : buffers_) {
      buffers.pixels.resize(size_t{3} * op.image.width + 1);
      buffers.folded.resize(static_cast<size_t>(op.folded.width) * op.folded.channels);
    }
    for (int x = op.pad; x < op.pad + op.image.width; ++x) {
      const bool read = x / op.block < op.folded.width;
      places_.push_back(read ? x / op.block * op.folded.channels + x % op.block * 3 : -1);
    }
  }

  std::string name() const override { return "fused pass"; }

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(int64_t{batch.size()} * bands_.count, [&](int64_t task, int worker) {
      const int64_t image = task / bands_.count;
      run_band(frame, batch.samples[image], image, task % bands_.count, buffers_[worker]);
    });
  }

 private:
  void run_band(const Frame& frame, const Sample& sample, int64_t image, int64_t band,
                RowBuffers& buffers) const {
    const bool crop = is_plain_crop(sample);
    buffers.columns.clear();
    for (int x = 0; !crop && x < op_.image.width; ++x) {
      buffers.columns.emplace_back(sample.left, sample.step_x, x, sample.width);
    }
    const auto row_elements = static_cast<int>(buffers.folded.size());
    const Rows output =
        rows_of(program_, frame, op_.output, row_elements).at(image * op_.folded.height);
    for (int y = bands_.begin(band); y < bands_.begin(band) + bands_.length(band); ++y) {
      std::ranges::fill(buffers.folded, 0.0F);
      for (int dy = 0; dy < op_.block; ++dy) {
        const int row = y * op_.block + dy - op_.pad;
        if (row < 0 || row >= op_.image.height) continue;
        const Span span = crop ? crop_row(sample, row, op_.image.width, buffers.pixels.data())
                               : resample_row(sample, row, buffers);
        place_row(frame, sample, row, span, buffers.pixels.data(),
                  &buffers.folded[size_t{3} * dy * op_.block]);
      }
      machine_.pointwise.convert({{buffers.folded.data(), 0}}, {output.at(y)},
                                 {1, 1, row_elements});
    }
  }

  /// Normalises, flips and folds.
  void place_row(const Frame& frame, const Sample& sample, int row, Span span, const float* pixels,
                 float* folded) const {
    const float* mean = frame.at<const float>(op_.mean);
    const ptrdiff_t mean_step = op_.mean_shape.pixels() == 1 ? 0 : 3;
    mean += (int64_t{sample.mean_top + row} * op_.mean_shape.width + sample.mean_left) * mean_step;
    const Pixel scale{op_.scale[0], op_.scale[1], op_.scale[2]};
    const Pixel colour{sample.colour[0], sample.colour[1], sample.colour[2]};
    const ptrdiff_t direction = sample.flip ? -1 : 1;
    const int* places = sample.flip ? &places_.back() : places_.data();
    const auto place = [&](const auto& mean_at) {
      for (ptrdiff_t x = span.begin; x < span.end; ++x) {
        if (places[direction * x] < 0) continue;
        Pixel value;
        std::memcpy(&value, pixels + 3 * x, sizeof(value));
        value = (value + colour - mean_at(x)) * scale;
        std::memcpy(folded + places[direction * x], &value, 3 * sizeof(float));
      }
    };
    if (mean_step == 0) {
      place([one = Pixel{mean[0], mean[1], mean[2]}](ptrdiff_t /*x*/) { return one; });
    } else {
      place([mean](ptrdiff_t x) { return Pixel{mean[3 * x], mean[3 * x + 1], mean[3 * x + 2]}; });
    }
  }

  const Machine& machine_;
  const Program& program_;
  const Augment& op_;
  Parts bands_;
  std::vector<int> places_;  ///< of each column in a folded row, or -1 if the layer never reads it
  std::vector<RowBuffers> buffers_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program, const Augment& op) {
  return std::make_unique<AugmentKernel>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
