#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/numbers.h"
#include "backend/cuda/kernels/reduce.h"

namespace rectifier::backend::cuda {
namespace {

struct Score {
  float loss;
  int rank;  ///< of the label; -1 if the sample has none
};

/// A block for each image.
template <class T>
struct SoftmaxKernel {
  struct Sum {
    float exponentials;
    float shortfall;  ///< the target's mean of the top logit less each
    int ahead;        ///< of the label
  };

  int classes;
  float smoothing;
  const Step* step;
  const Sample* samples;
  const float* logits;
  const float* bias;
  float* probabilities;
  T* logit_gradient;
  Score* scores;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    const int64_t row = int64_t{block.x} * classes;
    const auto logit = [&](int i) { return logits[row + i] + (bias == nullptr ? 0 : bias[i]); };
    const int label = block.x < step->images ? samples[block.x].label : -1;
    const float own = label < 0 ? 0 : logit(label);
    const float mixed = label < 0 || logit_gradient == nullptr ? 0 : samples[block.x].mixed_share;
    const int mixed_label = mixed == 0 ? -1 : samples[block.x].mixed_label;
    const auto target = [&](int i) {
      const float share = (i == label ? 1 - mixed : 0) + (i == mixed_label ? mixed : 0);
      return share * (1 - smoothing) + smoothing / static_cast<float>(classes);
    };

    const auto thread_top = [&](int thread) {
      float top = -INFINITY;
      for (int i = thread; i < classes; i += block_threads) top = larger(top, logit(i));
      return top;
    };
    const float top = reduce(block, thread_top, [](float a, float b) { return larger(a, b); });

    const auto thread_sum = [&](int thread) {
      Sum sum{};
      for (int i = thread; i < classes; i += block_threads) {
        sum.exponentials += expf(logit(i) - top);
        if (target(i) > 0) sum.shortfall += target(i) * (top - logit(i));
        sum.ahead += logit(i) > own || (logit(i) == own && i < label) ? 1 : 0;
      }
      return sum;
    };
    const Sum sum = reduce(block, thread_sum, [](const Sum& a, const Sum& b) {
      return Sum{a.exponentials + b.exponentials, a.shortfall + b.shortfall, a.ahead + b.ahead};
    });

    block.share(classes, [&](int i) {
      const float probability = expf(logit(i) - top) / sum.exponentials;
      if (probabilities != nullptr) probabilities[row + i] = probability;
      if (logit_gradient != nullptr) {
        const float error = probability - target(i);
        store_one(logit_gradient + row + i,
                  label < 0 ? 0 : error / static_cast<float>(step->whole_size));
      }
      if (i > 0) return;
      scores[block.x] = {logf(sum.exponentials) + sum.shortfall, label < 0 ? -1 : sum.ahead};
    });
  }
};

/// One block adds the batch's scores to the totals.
struct TotalsKernel {
  static constexpr int resident = 1;

  const Step* step;
  const Score* scores;
  Totals* totals;

  RECTIFIER_INLINE static Totals join(const Totals& earlier, const Totals& later) {
    return {earlier.images + later.images, earlier.loss + later.loss,
            earlier.top1_errors + later.top1_errors, earlier.top5_errors + later.top5_errors,
            earlier.first_bad_step != 0 ? earlier.first_bad_step : later.first_bad_step};
  }

  RECTIFIER_INLINE void operator()(const Block& block) const {
    const auto thread_totals = [&](int thread) {
      Totals sums;
      for (int image = thread; image < step->images; image += block_threads) {
        if (scores[image].rank >= 0) sums.add(scores[image].loss, scores[image].rank, step->number);
      }
      return sums;
    };
    const Totals batch =
        reduce(block, thread_totals, [](const Totals& a, const Totals& b) { return join(a, b); });
    block.share(1, [&](int) { *totals = join(*totals, batch); });
  }
};

}  // namespace

Job job_for(const Target& target, const Softmax& operation) {
  const int batch = target.program.batch;
  const bool trains = operation.logit_gradient != no_tensor;
  const auto type = trains ? target.program.type(operation.logit_gradient) : ElementType::f32;
  return with_element(type, [&]<class T>(T) {
    const auto enqueue = [=](const Queue& queue, const Frame& frame) {
      auto* scores = static_cast<Score*>(frame.scratch);
      launch(queue, {batch, 1, reduce_bytes<typename SoftmaxKernel<T>::Sum>},
             SoftmaxKernel<T>{operation.classes, operation.smoothing, queue.step, queue.samples,
                              frame.at<float>(operation.logits), frame.at<float>(operation.bias),
                              frame.at<float>(operation.probabilities),
                              frame.at<T>(operation.logit_gradient), scores});
      launch(queue, {1, 1, reduce_bytes<Totals>},
             TotalsKernel{queue.step, scores, frame.at<Totals>(operation.totals)});
    };
    return Job{"softmax", enqueue, sizeof(Score) * batch};
  });
}

}  // namespace rectifier::backend::cuda
