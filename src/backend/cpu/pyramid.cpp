// Spatial pyramid pooling, global averages and flattening, both ways, an image at a time.
#include <algorithm>

#include "backend/arithmetic.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

class PyramidKernel : public Kernel {
 public:
  std::string name() const override { return "fused pass"; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

 protected:
  PyramidKernel(const Machine& machine, const Program& program, const Pyramid& pyramid)
      : machine_(machine),
        program_(program),
        pyramid_(pyramid),
        channels_(pyramid.input.channels),
        inputs_(static_cast<int>(pyramid.input.elements())),
        outputs_(static_cast<int>(pyramid.outputs())),
        map_(scratch_.add(inputs_, machine.threads())),
        flat_(scratch_.add(outputs_, machine.threads())) {}

  void load(const Frame& frame, TensorId tensor, int64_t image, int count, float* to) const {
    machine_.pointwise.convert({rows_of(program_, frame, tensor, count).at(image)}, {{to, 0}},
                               {1, 1, count});
  }
  void store(const float* from, const Frame& frame, TensorId tensor, int64_t image,
             int count) const {
    machine_.pointwise.convert({{from, 0}}, {rows_of(program_, frame, tensor, count).at(image)},
                               {1, 1, count});
  }

  const Machine& machine_;
  const Program& program_;
  const Pyramid& pyramid_;
  int64_t channels_;
  int inputs_;
  int outputs_;
  ScratchPlan scratch_;
  ScratchPlan::Slot map_;
  ScratchPlan::Slot flat_;
};

class Forward final : public PyramidKernel {
 public:
  Forward(const Machine& machine, const Program& program, const PyramidForward& op)
      : PyramidKernel(machine, program, op.pyramid),
        op_(op),
        bin_stride_(spread_stride(machine.padded(op.pyramid.input.channels))),
        maxima_(scratch_.add(most_bins() * bin_stride_, machine.threads())),
        places_(scratch_.add(most_bins() * bin_stride_, machine.threads())) {}

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(batch.size(), [&](int64_t image, int worker) {
      float* flat = flat_.in(frame.scratch, worker);
      if (pyramid_.kind == model::PoolKind::average) {
        average(frame, image, flat);
      } else if (pyramid_.levels.empty()) {
        float* map = map_.in(frame.scratch, worker);
        const int64_t pixels = pyramid_.input.pixels();
        load(frame, op_.input, image, inputs_, map);
        transpose(map, pixels, channels_, channels_, flat, pixels);
      } else {
        int64_t start = 0;
        for (const int level : pyramid_.levels) {
          pool_level(frame, image, level, start, worker);
          start += channels_ * level * level;
        }
      }
      store(flat, frame, op_.output, image, outputs_);
    });
  }

 private:
  void average(const Frame& frame, int64_t image, float* means) const {
    const int64_t pixels = pyramid_.input.pixels();
    std::fill_n(means, channels_, 0.0F);
    machine_.norms.add_sums(
        {.maps = rows_of(program_, frame, op_.input, channels_).at(image * pixels),
         .pixels = pixels,
         .channels = pyramid_.input.channels},
        means, nullptr);
    for (int64_t c = 0; c < channels_; ++c) means[c] /= static_cast<float>(pixels);
  }

  int64_t most_bins() const {
    const int64_t level = pyramid_.levels.empty() ? 0 : std::ranges::max(pyramid_.levels);
    return level * level;
  }

  /// `start` is the level's place in the image's output.
  void pool_level(const Frame& frame, int64_t image, int level, int64_t start, int worker) const {
    const Shape& in = pyramid_.input;
    const Rows map = rows_of(program_, frame, op_.input, channels_).at(image * in.pixels());
    float* maxima = maxima_.in(frame.scratch, worker);
    auto* places = reinterpret_cast<int32_t*>(places_.in(frame.scratch, worker));
    const int bins = level * level;
    for (int bin = 0; bin < bins; ++bin) {
      const int row = bin / level;
      const int column = bin % level;
      machine_.windows.bin_maxima(
          {map, in.width, in.channels, bin_begin(row, level, in.height),
           bin_end(row, level, in.height), bin_begin(column, level, in.width),
           bin_end(column, level, in.width)},
          maxima + bin * bin_stride_, places + bin * bin_stride_);
    }
    transpose(maxima, bins, channels_, bin_stride_, flat_.in(frame.scratch, worker) + start, bins);
    if (auto* winners = frame.at<int32_t>(op_.winners)) {
      transpose(places, bins, channels_, bin_stride_, winners + image * outputs_ + start, bins);
    }
  }

  const PyramidForward& op_;
  int64_t bin_stride_;
  ScratchPlan::Slot maxima_;
  ScratchPlan::Slot places_;
};

class Backward final : public PyramidKernel {
 public:
  Backward(const Machine& machine, const Program& program, const PyramidBackward& op)
      : PyramidKernel(machine, program, op.pyramid), op_(op) {}

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(batch.size(), [&](int64_t image, int worker) {
      float* map = map_.in(frame.scratch, worker);
      float* flat = flat_.in(frame.scratch, worker);
      load(frame, op_.output_gradient, image, outputs_, flat);
      const int64_t pixels = pyramid_.input.pixels();
      if (pyramid_.kind == model::PoolKind::average) {
        for (int64_t c = 0; c < channels_; ++c) flat[c] /= static_cast<float>(pixels);
        for (int64_t pixel = 0; pixel < pixels; ++pixel)
          std::copy_n(flat, channels_, map + pixel * channels_);
      } else if (pyramid_.levels.empty()) {
        transpose(flat, channels_, pixels, pixels, map, channels_);
      } else {
        spread(flat, frame.at<const int32_t>(op_.winners) + image * outputs_, map);
      }
      store(map, frame, op_.input_gradient, image, inputs_);
    });
  }

 private:
  void spread(const float* gradient, const int32_t* winners, float* map) const {
    std::fill_n(map, inputs_, 0.0F);
    for (const int level : pyramid_.levels) {
      for (int64_t c = 0; c < channels_; ++c) {
        for (int bin = 0; bin < level * level; ++bin)
          map[*winners++ * channels_ + c] += *gradient++;
      }
    }
  }

  const PyramidBackward& op_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program,
                          const PyramidForward& op) {
  return std::make_unique<Forward>(machine, program, op);
}

KernelPointer make_kernel(const Machine& machine, const Program& program,
                          const PyramidBackward& op) {
  return std::make_unique<Backward>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
