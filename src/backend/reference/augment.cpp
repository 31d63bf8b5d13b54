#include <optional>

#include "backend/arithmetic.h"
#include "backend/reference/context.h"

namespace rectifier::backend::reference {
namespace {

std::optional<double> resample(const Sample& sample, int row, int column, int channel) {
  const Taps rows(sample.top, sample.step_y, row, sample.height);
  const Taps columns(sample.left, sample.step_x, column, sample.width);
  double sum = 0;
  double total_weight = 0;
  for (int y = rows.begin; y < rows.end; ++y) {
    for (int x = columns.begin; x < columns.end; ++x) {
      const double weight = double{rows.weight(y)} * columns.weight(x);
      sum += weight * sample.pixels[(int64_t{y} * sample.width + x) * 3 + channel];
      total_weight += weight;
    }
  }
  return total_weight > 0 ? std::optional(sum / total_weight) : std::nullopt;
}

double input_value(const Augment& op, const Numbers& mean, const Sample& sample, int row,
                   int column, int channel) {
  if (row < 0 || row >= op.image.height || column < 0 || column >= op.image.width) return 0;
  if (sample.flip) column = op.image.width - 1 - column;
  const auto pixel = resample(sample, row, column, channel);
  if (!pixel) return 0;
  const int64_t place =
      op.mean_shape.pixels() == 1
          ? 0
          : int64_t{sample.mean_top + row} * op.mean_shape.width + sample.mean_left + column;
  return (*pixel + sample.colour[channel] - mean[place * 3 + channel]) * op.scale.at(channel);
}

}  // namespace

void run(const Augment& op, const Context& context) {
  const Numbers mean = context.load(op.mean);
  Numbers output;
  for (const Sample& sample : context.batch.samples) {
    for (int y = 0; y < op.folded.height; ++y) {
      for (int x = 0; x < op.folded.width; ++x) {
        for (int channel = 0; channel < op.folded.channels; ++channel) {
          const int dy = channel / 3 / op.block;
          const int dx = channel / 3 % op.block;
          output.push_back(dy >= op.block
                               ? 0
                               : input_value(op, mean, sample, y * op.block + dy - op.pad,
                                             x * op.block + dx - op.pad, channel % 3));
        }
      }
    }
  }
  context.store(op.output, output);
}

}  // namespace rectifier::backend::reference
