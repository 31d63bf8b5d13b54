#include "backend/cpu/dense.h"

#include <fmt/format.h>

#include "backend/cpu/dense_product.h"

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
  Forward(const Machine& machine, WeightForms& forms, const Program& program, const ProductPass& op)
      : DenseKernel(machine, program, op),
        keeps_(KeptWeights::last(program, op.weights) && machine.products.depth_per_word == 2),
        kept_(forms, program, op.weights, name(), method_.packed_bytes()) {}

  void run(const Frame& frame, const Batch& batch) override {
    const auto* weights = frame.at<const float>(op_.weights);
    if (kept_.version(batch) != version_) {
      version_ = kept_.version(batch);
      runs_ = 0;
    }
    // Keeping them packed costs about three runs, so it waits until as many have been seen.
    float* packed = keeps_ && ++runs_ >= 3
                        ? kept_.update(frame, batch, [&](float* to) { method_.pack(weights, to); })
                        : kept_.find(frame, batch);
    method_.run(input(frame), weights, output(frame), batch.size(), frame.scratch, packed);
  }

 private:
  bool keeps_;
  KeptWeights kept_;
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
                .step = step_of(*update_, frame, batch)};
    }
    method_.run(input(frame), output(frame), target, batch.size(), frame.scratch);
  }

 private:
  const Update* update_;
};

}  // namespace

KernelPointer make_dense(const Machine& machine, WeightForms& forms, const Program& program,
                         const ProductPass& op, const Update* update) {
  if (op.pass == Pass::forward) return std::make_unique<Forward>(machine, forms, program, op);
  if (op.pass == Pass::input_gradient) return std::make_unique<Backward>(machine, program, op);
  return std::make_unique<Learn>(machine, program, op, update);
}

}  // namespace rectifier::backend::cpu
