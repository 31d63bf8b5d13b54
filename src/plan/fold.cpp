#include "plan/fold.h"

namespace rectifier::plan {

FoldedInput fold_input(const backend::Product& first, backend::InputForm form) {
  FoldedInput folded{.product = first};
  backend::Product& product = folded.product;
  if (form.fold) {
    folded.block = first.stride;
    folded.pad = first.pad;
    product.kernel = divide_up(first.kernel, first.stride);
    product.stride = 1;
    product.pad = 0;
    product.input.height = first.output.height + product.kernel - 1;
    product.input.width = first.output.width + product.kernel - 1;
  }
  const int block = folded.block;
  product.input.channels = round_up(3 * block * block, form.channel_multiple);

  for (int filter = 0; filter < first.output.channels; ++filter) {
    for (int tap = 0; tap < product.kernel * product.kernel; ++tap) {
      for (int channel = 0; channel < product.input.channels; ++channel) {
        const int row = tap / product.kernel * block + channel / 3 / block;
        const int column = tap % product.kernel * block + channel / 3 % block;
        const bool real =
            channel < 3 * block * block && row < first.kernel && column < first.kernel;
        folded.sources.push_back(
            real ? ((filter * first.kernel + row) * first.kernel + column) * 3 + channel % 3 : -1);
      }
    }
  }
  return folded;
}

std::vector<int32_t> invert_sources(const std::vector<int32_t>& sources, int64_t plain_count) {
  std::vector<int32_t> places(plain_count);
  for (int32_t place = 0; place < std::ssize(sources); ++place) {
    if (sources[place] >= 0) places[sources[place]] = place;
  }
  return places;
}

}  // namespace rectifier::plan
