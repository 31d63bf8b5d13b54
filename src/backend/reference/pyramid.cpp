#include "backend/arithmetic.h"
#include "backend/reference/context.h"

namespace rectifier::backend::reference {
namespace {

/// The rows [top, bottom) and columns [left, right) of one channel.
struct Bin {
  int channel, top, bottom, left, right;
};

/// One image's bins, in the output's order. Flattening has a bin for each pixel.
std::vector<Bin> list_bins(const Pyramid& pyramid) {
  const auto& [height, width, channels] = pyramid.input;
  std::vector<Bin> bins;
  const auto add_level = [&](int rows, int columns) {
    for (int channel = 0; channel < channels; ++channel) {
      for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < columns; ++column) {
          bins.push_back({channel, bin_begin(row, rows, height), bin_end(row, rows, height),
                          bin_begin(column, columns, width), bin_end(column, columns, width)});
        }
      }
    }
  };
  if (pyramid.levels.empty()) add_level(height, width);
  for (const int level : pyramid.levels) add_level(level, level);
  return bins;
}

}  // namespace

void run(const PyramidForward& op, const Context& context) {
  const Shape& in = op.pyramid.input;
  const Numbers input = context.load(op.input);
  const std::vector<Bin> bins = list_bins(op.pyramid);
  Numbers output;
  Numbers winners;
  for (int image = 0; image < context.batch.size(); ++image) {
    for (const Bin& bin : bins) {
      const auto at = [&](int64_t pixel) {
        return input[image * in.elements() + pixel * in.channels + bin.channel];
      };
      int best = bin.top * in.width + bin.left;
      double mean = 0;
      for (int y = bin.top; y < bin.bottom; ++y) {
        for (int x = bin.left; x < bin.right; ++x) {
          mean += at(y * in.width + x) / static_cast<double>(in.pixels());
          if (beats(at(y * in.width + x), at(best))) best = y * in.width + x;
        }
      }
      output.push_back(op.pyramid.kind == model::PoolKind::average ? mean : at(best));
      winners.push_back(best);
    }
  }
  context.store(op.output, output);
  context.store(op.winners, winners);
}

void run(const PyramidBackward& op, const Context& context) {
  const Shape& in = op.pyramid.input;
  const Numbers gradient = context.load(op.output_gradient);
  const Numbers winners = context.load(op.winners);
  const std::vector<Bin> bins = list_bins(op.pyramid);
  Numbers spread = context.zeros(op.input_gradient);
  if (op.pyramid.kind == model::PoolKind::average) {
    for (int64_t i = 0; i < std::ssize(spread); ++i) {
      spread[i] = gradient[i / in.elements() * in.channels + i % in.channels] /
                  static_cast<double>(in.pixels());
    }
    return context.store(op.input_gradient, spread);
  }
  for (int64_t i = 0; i < std::ssize(gradient); ++i) {
    const Bin& bin = bins[i % bins.size()];
    const int64_t pixel =
        winners.empty() ? bin.top * in.width + bin.left : static_cast<int64_t>(winners[i]);
    spread[i / std::ssize(bins) * in.elements() + pixel * in.channels + bin.channel] += gradient[i];
  }
  context.store(op.input_gradient, spread);
}

}  // namespace rectifier::backend::reference
