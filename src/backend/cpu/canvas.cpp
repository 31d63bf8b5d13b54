// The operations of sliding windows, which only copy and fill.
#include <algorithm>
#include <cstring>
#include <vector>

#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

class TrimKernel final : public Kernel {
 public:
  TrimKernel(const Machine& machine, const Program& program, const Trim& op)
      : machine_(machine), program_(program), op_(op), fill_(op.shape.channels, op.fill) {}

  std::string name() const override { return "loop"; }

  void run(const Frame& frame, const Batch& batch) override {
    const Shape& shape = op_.shape;
    const Rows input = rows_of(program_, frame, op_.input, shape.channels);
    const Rows output = rows_of(program_, frame, op_.output, shape.channels);
    machine_.pool.parallel_for(
        int64_t{batch.size()} * shape.height, [&](int64_t row, int /*worker*/) {
          const int32_t* extent = frame.at<const int32_t>(op_.extents) + row / shape.height * 2;
          const int kept = row % shape.height < extent[0] ? extent[1] : 0;
          const int64_t pixel = row * shape.width;
          if (input.data != output.data) {
            std::memcpy(output.at(pixel).data, input.at(pixel).data,
                        kept * shape.channels * input.element_bytes());
          }
          machine_.pointwise.convert({{fill_.data(), 0}}, {output.at(pixel + kept)},
                                     {1, shape.width - kept, shape.channels});
        });
  }

 private:
  const Machine& machine_;
  const Program& program_;
  const Trim& op_;
  std::vector<float> fill_;  ///< one pixel
};

class CutKernel final : public Kernel {
 public:
  CutKernel(const Machine& machine, const Program& program, const CutWindows& op)
      : machine_(machine), program_(program), op_(op) {}

  std::string name() const override { return "loop"; }

  void run(const Frame& frame, const Batch& batch) override {
    const Shape& shape = op_.window;
    const Rows maps = rows_of(program_, frame, op_.maps, shape.channels);
    const Rows output = rows_of(program_, frame, op_.output, shape.channels);
    machine_.pool.parallel_for(batch.size(), [&](int64_t window, int /*worker*/) {
      const int32_t* place = frame.at<const int32_t>(op_.places) + window * 2;
      for (int64_t y = 0; y < shape.height; ++y) {
        std::memcpy(output.at((window * shape.height + y) * shape.width).data,
                    maps.at(place[0] + y * place[1]).data,
                    shape.width * shape.channels * maps.element_bytes());
      }
    });
  }

 private:
  const Machine& machine_;
  const Program& program_;
  const CutWindows& op_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program, const Trim& op) {
  return std::make_unique<TrimKernel>(machine, program, op);
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const CutWindows& op) {
  return std::make_unique<CutKernel>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
