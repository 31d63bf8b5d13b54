// Spatial pyramid pooling and flattening, both ways, an image at a time.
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
        bin_(scratch_.add(2 * channels_, machine.threads())) {}

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(batch.size(), [&](int64_t image, int worker) {
      float* map = map_.in(frame.scratch, worker);
      float* flat = flat_.in(frame.scratch, worker);
      load(frame, op_.input, image, inputs_, map);
      if (pyramid_.levels.empty())
        transpose(map, pyramid_.input.pixels(), channels_, channels_, flat,
                  pyramid_.input.pixels());
      int32_t* winners = frame.at<int32_t>(op_.winners);
      int64_t start = 0;
      for (const int level : pyramid_.levels) {
        pool_level(map, level, bin_.in(frame.scratch, worker), flat + start,
                   winners == nullptr ? nullptr : winners + image * outputs_ + start);
        start += channels_ * level * level;
      }
      store(flat, frame, op_.output, image, outputs_);
    });
  }

 private:
  void pool_level(const float* map, int level, float* bin, float* output, int32_t* winners) const {
    const Shape& in = pyramid_.input;
    float* __restrict best = bin;
    float* __restrict place = bin + channels_;  // as floats, so that the loop has one type
    for (int index = 0; index < level * level; ++index) {
      const int top = bin_begin(index / level, level, in.height);
      const int left = bin_begin(index % level, level, in.width);
      std::copy_n(map + (top * in.width + left) * channels_, channels_, best);
      std::fill_n(place, channels_, static_cast<float>(top * in.width + left));
      for (int y = top; y < bin_end(index / level, level, in.height); ++y) {
        for (int x = left; x < bin_end(index % level, level, in.width); ++x) {
          const float* pixel = map + (y * in.width + x) * channels_;
          const auto here = static_cast<float>(y * in.width + x);
          for (int64_t c = 0; c < channels_; ++c) {
            const bool better = (pixel[c] > best[c]) | (pixel[c] != pixel[c]);
            place[c] = better ? here : place[c];
            best[c] = better ? pixel[c] : best[c];
          }
        }
      }
      for (int64_t c = 0; c < channels_; ++c) {
        output[c * level * level + index] = best[c];
        if (winners != nullptr) winners[c * level * level + index] = static_cast<int32_t>(place[c]);
      }
    }
  }

  const PyramidForward& op_;
  ScratchPlan::Slot bin_;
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
      if (pyramid_.levels.empty()) {
        const int64_t pixels = pyramid_.input.pixels();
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
