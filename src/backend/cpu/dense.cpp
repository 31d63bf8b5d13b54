// Fully connected layers as kernels.
#include <fmt/format.h>

#include "backend/cpu/dense_product.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

template <class Method>
class DenseKernel : public Kernel {
 public:
  DenseKernel(const Machine& machine, const Program& program, const ProductPass& op)
      : machine_(machine),
        program_(program),
        op_(op),
        method_(machine, {op.product.input.channels, op.product.output.channels, program.batch,
                          machine.threads()}) {}

  std::string name() const override {
    return fmt::format("streamed product, {}", machine_.arithmetic());
  }
  size_t scratch_bytes() const override { return method_.scratch_bytes(); }

 protected:
  Rows input(const Frame& frame) const {
    return rows_of(program_, frame, op_.input, op_.product.input.channels);
  }
  Rows output(const Frame& frame) const {
    return rows_of(program_, frame, op_.output, op_.product.output.channels);
  }

  const Machine& machine_;
  const Program& program_;
  ProductPass op_;
  Method method_;
};

class Forward final : public DenseKernel<DenseForward> {
 public:
  using DenseKernel::DenseKernel;

  void run(const Frame& frame, const Batch& batch) override {
    const auto* weights = frame.at<const float>(op_.weights);
    if (batch.weights_version != version_) {
      version_ = batch.weights_version;
      runs_ = 0;
      method_.forget_packed();
    }
    // Keeping them packed costs about three runs, so it waits until as many have been seen.
    const bool halves = machine_.products.depth_per_word == 2;
    if (!program_.training && halves && ++runs_ == 3) method_.keep_packed(weights);
    method_.run(input(frame), weights, output(frame), batch.size(), frame.scratch);
  }

 private:
  uint64_t version_ = 0;
  int64_t runs_ = 0;  ///< with these weights
};

class Backward final : public DenseKernel<DenseInputGradient> {
 public:
  using DenseKernel::DenseKernel;

  void run(const Frame& frame, const Batch& batch) override {
    method_.run(output(frame), frame.at<const float>(op_.weights), input(frame), batch.size(),
                frame.scratch);
  }
};

class Learn final : public DenseKernel<DenseWeightGradient> {
 public:
  Learn(const Machine& machine, const Program& program, const ProductPass& op, const Update* update)
      : DenseKernel(machine, program, op), update_(update) {}

  size_t operation_count() const override { return update_ == nullptr ? 1 : 2; }

  void run(const Frame& frame, const Batch& batch) override {
    DenseWeightGradient::Target target{.gradient = frame.at<float>(op_.weights)};
    if (update_ != nullptr) {
      target = {.velocity = frame.at<float>(update_->velocity),
                .weights = frame.at<float>(update_->weights),
                .step = {update_->momentum, update_->decay, batch.rate * update_->rate_factor}};
    }
    method_.run(input(frame), output(frame), target, batch.size(), frame.scratch);
  }

 private:
  const Update* update_;
};

}  // namespace

KernelPointer make_dense(const Machine& machine, const Program& program, const ProductPass& op,
                         const Update* update) {
  if (op.pass == Pass::forward) return std::make_unique<Forward>(machine, program, op);
  if (op.pass == Pass::input_gradient) return std::make_unique<Backward>(machine, program, op);
  return std::make_unique<Learn>(machine, program, op, update);
}

}  // namespace rectifier::backend::cpu
