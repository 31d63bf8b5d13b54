#include "backend/cpu/dense.h"

#include <fmt/format.h>

#include <utility>

namespace rectifier::backend::cpu {
namespace {

// Keeping the packed weights costs about three runs on a few images, and little beside a large one.
constexpr int runs_before_keeping = 3;
constexpr int large_run = 64;

DenseShape shape_of(const Machine& machine, const Program& program, const ProductPass& op) {
  return {op.product.input.channels, op.product.output.channels, program.batch, machine.threads()};
}

template <class Method>
class DenseKernel : public Kernel {
 public:
  DenseKernel(const Machine& machine, const Program& program, const ProductPass& op)
      : DenseKernel(machine, program, op, {machine, shape_of(machine, program, op)}) {}
  DenseKernel(const Machine& machine, const Program& program, const ProductPass& op, Method method)
      : machine_(machine), program_(program), op_(op), method_(std::move(method)) {}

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

class Forward final : public DenseKernel<KeepingForward> {
 public:
  Forward(const Machine& machine, WeightForms& forms, const Program& program, const ProductPass& op)
      : DenseKernel(machine, program, op, {machine, forms, program, op}) {}

  void run(const Frame& frame, const Batch& batch) override {
    method_.run(frame, batch, input(frame), output(frame), batch.size());
  }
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

KeepingForward::KeepingForward(const Machine& machine, WeightForms& forms, const Program& program,
                               const ProductPass& op)
    : weights_(op.weights),
      method_(machine, shape_of(machine, program, op)),
      keeps_(KeptWeights::last(program, op.weights) && machine.products.depth_per_word > 1),
      kept_(forms, program, op.weights, fmt::format("streamed, {}", machine.arithmetic()),
            method_.packed_bytes()) {}

void KeepingForward::run(const Frame& frame, const Batch& batch, Rows input, Rows output,
                         int rows) {
  const auto* weights = frame.at<const float>(weights_);
  if (kept_.version(batch) != version_) {
    version_ = kept_.version(batch);
    runs_ = 0;
  }
  const bool pays = ++runs_ >= runs_before_keeping || batch.size() >= large_run;
  float* packed = keeps_ && pays
                      ? kept_.update(frame, batch, [&](float* to) { method_.pack(weights, to); })
                      : kept_.find(frame, batch);
  method_.run(input, weights, output, rows, frame.scratch, packed);
}

KernelPointer make_dense(const Machine& machine, WeightForms& forms, const Program& program,
                         const ProductPass& op, const Update* update) {
  if (op.pass == Pass::forward) return std::make_unique<Forward>(machine, forms, program, op);
  if (op.pass == Pass::input_gradient) return std::make_unique<Backward>(machine, program, op);
  return std::make_unique<Learn>(machine, program, op, update);
}

}  // namespace rectifier::backend::cpu
