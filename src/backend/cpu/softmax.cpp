#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const Machine& machine, const Program& program, const Softmax& op)
      : machine_(machine),
        program_(program),
        op_(op),
        scores_(scratch_.add(op.classes, machine.threads())),
        results_(program.batch) {}

  std::string name() const override { return "fused pass"; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(batch.size(), [&](int64_t image, int worker) {
      results_[image] = run_image(frame, batch, image, scores_.in(frame.scratch, worker));
    });
    for (int image = 0; image < batch.size(); ++image) {
      if (batch.samples[image].label < 0) continue;
      frame.at<Totals>(op_.totals)->add(results_[image].loss, results_[image].rank, batch.step);
    }
  }

 private:
  struct Result {
    double loss = 0;
    int rank = 0;
  };

  Result run_image(const Frame& frame, const Batch& batch, int64_t image, float* scores) const {
    const int classes = op_.classes;
    const float* logits = frame.at<const float>(op_.logits) + image * classes;
    const auto* bias = frame.at<const float>(op_.bias);
    for (int c = 0; c < classes; ++c) scores[c] = logits[c] + bias[c];
    const float highest = *std::max_element(scores, scores + classes);

    const Sample& sample = batch.samples[image];
    const bool training = op_.logit_gradient != no_tensor;
    const int label = std::max(sample.label, 0);
    const float labelled = scores[label];
    // The target is `floor` for each class, and more for the label and the mixed label.
    const double floor = double{op_.smoothing} / classes;
    const double mixed = training ? sample.mixed_share * (1.0 - op_.smoothing) : 0;
    const double own = 1.0 - op_.smoothing - mixed;
    Result result{.loss = own * (highest - labelled)};
    if (mixed > 0) result.loss += mixed * (highest - scores[sample.mixed_label]);
    double sum = 0;
    for (int c = 0; c < classes; ++c) {
      result.rank += (c < label ? scores[c] >= labelled : scores[c] > labelled) ? 1 : 0;
      if (floor > 0) result.loss += floor * (highest - scores[c]);
      scores[c] = std::exp(scores[c] - highest);
      sum += scores[c];
    }
    result.loss += std::log(sum);

    const double weight = training ? 1.0 / batch.whole_size : 1;
    const auto labelled_gradient = static_cast<float>((scores[label] / sum - own - floor) * weight);
    for (int c = 0; c < classes; ++c) {
      scores[c] = scores[c] * static_cast<float>(weight / sum) - static_cast<float>(floor * weight);
    }
    if (training) scores[label] = labelled_gradient;
    if (mixed > 0) scores[sample.mixed_label] -= static_cast<float>(mixed * weight);
    const TensorId output = training ? op_.logit_gradient : op_.probabilities;
    machine_.pointwise.convert({{scores, 0}}, {rows_of(program_, frame, output, classes).at(image)},
                               {1, 1, classes});
    return result;
  }

  const Machine& machine_;
  const Program& program_;
  const Softmax& op_;
  ScratchPlan scratch_;
  ScratchPlan::Slot scores_;
  std::vector<Result> results_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program, const Softmax& op) {
  return std::make_unique<SoftmaxKernel>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
