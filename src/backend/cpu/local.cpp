// A locally connected layer is a small fully connected one at each position of its output.
#include <fmt/format.h>

#include <algorithm>

#include "backend/cpu/dense_product.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

template <class Method>
class LocalKernel : public Kernel {
 public:
  LocalKernel(const Machine& machine, const Program& program, const ProductPass& op)
      : machine_(machine),
        program_(program),
        op_(op),
        fan_in_(op.product.fan_in()),
        method_(machine, {static_cast<int>(fan_in_), op.product.output.channels, program.batch}),
        method_scratch_(scratch_.add(static_cast<int64_t>(method_.scratch_bytes() / sizeof(float)),
                                     machine.threads())),
        // The input gradient needs every position's patches at once.
        patches_(scratch_.add(program.batch * fan_in_, op.pass == Pass::input_gradient
                                                           ? op.product.output.pixels()
                                                           : machine.threads())) {}

  std::string name() const override {
    return fmt::format("product by position, {}", machine_.arithmetic());
  }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

 protected:
  /// Calls `visit(offset in the patch, offset in the input map)` for each tap inside the map.
  template <class Visit>
  void for_each_tap(int64_t position, const Visit& visit) const {
    const auto& [kind, in, out, kernel, stride, pad, groups] = op_.product;
    for (int64_t tap = 0; tap < int64_t{kernel} * kernel; ++tap) {
      const int64_t y = position / out.width * stride + tap / kernel - pad;
      const int64_t x = position % out.width * stride + tap % kernel - pad;
      if (y < 0 || y >= in.height || x < 0 || x >= in.width) continue;
      visit(tap * in.channels, (y * in.width + x) * in.channels);
    }
  }

  /// What each image shows to one position: images x fan-in.
  Rows gather_patches(const Frame& frame, int images, int64_t position, int worker) const {
    float* patches = patches_.in(frame.scratch, worker);
    std::fill_n(patches, images * fan_in_, 0.0F);
    for_each_tap(position, [&](int64_t tap, int64_t pixel) {
      machine_.pointwise.convert({input(frame).at(0, pixel)}, {{patches + tap, fan_in_}},
                                 {1, images, op_.product.input.channels});
    });
    return {patches, fan_in_};
  }

  Rows input(const Frame& frame) const {
    return rows_of(program_, frame, op_.input, op_.product.input.elements());
  }
  Rows output(const Frame& frame, int64_t position) const {
    const Shape& shape = op_.product.output;
    return rows_of(program_, frame, op_.output, shape.elements()).at(0, position * shape.channels);
  }
  float* weights(const Frame& frame, int64_t position) const {
    return frame.at<float>(op_.weights) + position * op_.product.output.channels * fan_in_;
  }

  const Machine& machine_;
  const Program& program_;
  ProductPass op_;
  int64_t fan_in_;
  Method method_;
  ScratchPlan scratch_;
  ScratchPlan::Slot method_scratch_;
  ScratchPlan::Slot patches_;
};

class Forward final : public LocalKernel<DenseForward> {
 public:
  using LocalKernel::LocalKernel;

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(op_.product.output.pixels(), [&](int64_t position, int worker) {
      method_.run(gather_patches(frame, batch.size(), position, worker), weights(frame, position),
                  output(frame, position), batch.size(), method_scratch_.in(frame.scratch, worker));
    });
  }
};

class Backward final : public LocalKernel<DenseInputGradient> {
 public:
  Backward(const Machine& machine, const Program& program, const ProductPass& op)
      : LocalKernel(machine, program, op),
        map_(scratch_.add(op.product.input.elements(), machine.threads())) {}

  void run(const Frame& frame, const Batch& batch) override {
    const int64_t positions = op_.product.output.pixels();
    machine_.pool.parallel_for(positions, [&](int64_t position, int worker) {
      method_.run(output(frame, position), weights(frame, position),
                  {patches_.in(frame.scratch, position), fan_in_}, batch.size(),
                  method_scratch_.in(frame.scratch, worker));
    });
    const Shape& in = op_.product.input;
    machine_.pool.parallel_for(batch.size(), [&](int64_t image, int worker) {
      float* map = map_.in(frame.scratch, worker);
      std::fill_n(map, in.elements(), 0.0F);
      for (int64_t position = 0; position < positions; ++position) {
        const float* patch = patches_.in(frame.scratch, position) + image * fan_in_;
        for_each_tap(position, [&](int64_t tap, int64_t pixel) {
          for (int c = 0; c < in.channels; ++c) map[pixel + c] += patch[tap + c];
        });
      }
      machine_.pointwise.convert({{map, 0}}, {input(frame).at(image)},
                                 {1, 1, static_cast<int>(in.elements())});
    });
  }

 private:
  ScratchPlan::Slot map_;
};

class Learn final : public LocalKernel<DenseWeightGradient> {
 public:
  using LocalKernel::LocalKernel;

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(op_.product.output.pixels(), [&](int64_t position, int worker) {
      method_.run(gather_patches(frame, batch.size(), position, worker), output(frame, position),
                  {.gradient = weights(frame, position)}, batch.size(),
                  method_scratch_.in(frame.scratch, worker));
    });
  }
};

}  // namespace

KernelPointer make_local(const Machine& machine, const Program& program, const ProductPass& op) {
  if (op.pass == Pass::forward) return std::make_unique<Forward>(machine, program, op);
  if (op.pass == Pass::input_gradient) return std::make_unique<Backward>(machine, program, op);
  return std::make_unique<Learn>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
