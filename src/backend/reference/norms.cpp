#include <algorithm>
#include <cmath>

#include "backend/reference/context.h"

namespace rectifier::backend::reference {
namespace {

/// One channel of one group of images: the elements first, first + step... below end.
struct Population {
  int channel = 0;
  int64_t moments = 0;  ///< the place of its mean in Norm::moments
  int64_t first = 0;
  int64_t end = 0;
  int64_t step = 0;
  double images = 0;
  double count = 0;
};

std::vector<Population> populations(const Norm& norm, int images) {
  const int size = norm.group == 0 ? images : norm.group;
  const int channels = norm.shape.channels;
  std::vector<Population> all;
  for (int group = 0; group < norm.groups(images); ++group) {
    const int end = std::min(images, (group + 1) * size);
    const double members = end - group * size;
    for (int c = 0; c < channels; ++c) {
      all.push_back({c, int64_t{2} * group * channels + c, group * size * norm.shape.elements() + c,
                     end * norm.shape.elements(), channels, members,
                     members * static_cast<double>(norm.shape.pixels())});
    }
  }
  return all;
}

/// Laid out as Norm::moments, also where the running ones are used.
Numbers load_moments(const Norm& norm, const Context& context) {
  if (norm.group > 0) return context.load(norm.moments);
  Numbers moments = context.load(norm.running_mean);
  for (const double variance : context.load(norm.running_variance)) {
    moments.push_back(1 / std::sqrt(variance + norm.epsilon));
  }
  return moments;
}

}  // namespace

void run(const Moments& op, const Context& context) {
  const Numbers x = context.load(op.input);
  const int channels = op.norm.shape.channels;
  Numbers moments = context.zeros(op.norm.moments);
  Numbers means(channels);
  Numbers variances(channels);
  for (const Population& of : populations(op.norm, context.batch.size())) {
    double mean = 0;
    double squares = 0;
    for (int64_t i = of.first; i < of.end; i += of.step) mean += x[i] / of.count;
    for (int64_t i = of.first; i < of.end; i += of.step) squares += (x[i] - mean) * (x[i] - mean);
    moments[of.moments] = mean;
    moments[of.moments + channels] = 1 / std::sqrt(squares / of.count + op.norm.epsilon);
    const double share = of.images / context.batch.whole_size;
    means[of.channel] += share * mean;
    variances[of.channel] += share * squares / std::max(of.count - 1, 1.0);
  }
  context.store(op.norm.moments, moments);
  context.store(op.mean, means);
  context.store(op.variance, variances);
}

void run(const NormForward& op, const Context& context) {
  const Numbers moments = load_moments(op.norm, context);
  const Numbers scale = context.load(op.norm.scale);
  Numbers x = context.load(op.input);
  for (const Population& of : populations(op.norm, context.batch.size())) {
    const double factor = moments[of.moments + of.step] * scale[of.channel];
    for (int64_t i = of.first; i < of.end; i += of.step)
      x[i] = (x[i] - moments[of.moments]) * factor;
  }
  context.store(op.output, x);
}

void run(const NormBackward& op, const Context& context) {
  const Numbers moments = load_moments(op.norm, context);
  const Numbers scale = context.load(op.norm.scale);
  const Numbers x = context.load(op.input);
  Numbers gradient = context.load(op.output_gradient);
  Numbers scale_gradient(scale.size());
  for (const Population& of : populations(op.norm, context.batch.size())) {
    const double inverse = moments[of.moments + of.step];
    const auto standard = [&](int64_t i) { return (x[i] - moments[of.moments]) * inverse; };
    double sum = 0;
    double products = 0;
    for (int64_t i = of.first; i < of.end; i += of.step) {
      sum += gradient[i];
      products += gradient[i] * standard(i);
    }
    scale_gradient[of.channel] += products;
    for (int64_t i = of.first; i < of.end; i += of.step) {
      if (op.norm.group > 0) gradient[i] -= (sum + standard(i) * products) / of.count;
      gradient[i] *= inverse * scale[of.channel];
    }
  }
  context.store(op.input_gradient, gradient);
  context.store(op.scale_gradient, scale_gradient);
}

}  // namespace rectifier::backend::reference
