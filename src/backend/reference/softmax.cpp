#include <algorithm>
#include <cmath>

#include "backend/reference/context.h"

namespace rectifier::backend::reference {

void run(const Softmax& op, const Context& context) {
  const Numbers logits = context.load(op.logits);
  const Numbers bias = context.load(op.bias);
  Totals& totals = *context.frame.at<Totals>(op.totals);
  Numbers probabilities;
  Numbers gradient;
  for (int image = 0; image < context.batch.size(); ++image) {
    Numbers scores = bias;
    for (int c = 0; c < op.classes; ++c) scores[c] += logits[int64_t{image} * op.classes + c];
    const double highest = *std::ranges::max_element(scores);
    double sum = 0;
    for (const double score : scores) sum += std::exp(score - highest);

    const Sample& sample = context.batch.samples[image];
    const int label = sample.label;
    const double mixed = op.logit_gradient == no_tensor ? 0 : sample.mixed_share;
    double loss = 0;
    for (int c = 0; c < op.classes; ++c) {
      const double share = (c == label ? 1 - mixed : 0) + (c == sample.mixed_label ? mixed : 0);
      const double target = share * (1.0 - op.smoothing) + double{op.smoothing} / op.classes;
      probabilities.push_back(std::exp(scores[c] - highest) / sum);
      gradient.push_back((probabilities.back() - target) / context.batch.whole_size);
      if (target > 0) loss += target * (std::log(sum) + highest - scores[c]);
    }
    if (label < 0) continue;
    int rank = 0;
    for (int c = 0; c < op.classes; ++c) {
      if (scores[c] > scores[label] || (scores[c] == scores[label] && c < label)) ++rank;
    }
    totals.add(loss, rank, context.batch.step);
  }
  context.store(op.probabilities, probabilities);
  context.store(op.logit_gradient, gradient);
}

}  // namespace rectifier::backend::reference
