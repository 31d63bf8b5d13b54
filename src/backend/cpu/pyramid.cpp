// Spatial pyramid pooling, global averages and flattening, both ways, an image at a time.
#include <algorithm>
#include <vector>

#include "backend/arithmetic.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

class PyramidKernel : public Kernel {
 public:
  std::string name() const override { return "fused pass"; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

 protected:
  PyramidKernel(const Machine& machine, const Program& program, const Pyramid& pyramid)
      : machine_(machine),
        program_(program),
        pyramid_(pyramid),
        channels_(pyramid.input.channels),
        inputs_(static_cast<int>(pyramid.input.elements())),
        outputs_(static_cast<int>(pyramid.outputs())),
        map_(scratch_.add(inputs_, machine.threads())),
        flat_(scratch_.add(outputs_, machine.threads())) {}

  void load(const Frame& frame, TensorId tensor, int64_t image, int count, float* to) const {
    machine_.pointwise.convert({rows_of(program_, frame, tensor, count).at(image)}, {{to, 0}},
                               {1, 1, count});
  }
  void store(const float* from, const Frame& frame, TensorId tensor, int64_t image,
             int count) const {
    machine_.pointwise.convert({{from, 0}}, {rows_of(program_, frame, tensor, count).at(image)},
                               {1, 1, count});
  }

  const Machine& machine_;
  const Program& program_;
  const Pyramid& pyramid_;
  int64_t channels_;
  int inputs_;
  int outputs_;
  ScratchPlan scratch_;
  ScratchPlan::Slot map_;
  ScratchPlan::Slot flat_;
};

class Forward final : public PyramidKernel {
 public:
  Forward(const Machine& machine, const Program& program, const PyramidForward& op,
          const CutWindows* cut)
      : PyramidKernel(machine, program, op.pyramid),
        op_(op),
        cut_(cut),
        bin_stride_(spread_stride(machine.padded(op.pyramid.input.channels))) {
    int64_t bins = 0;
    for (const int side : pyramid_.levels) {
      levels_.push_back({side, bins, finer_level(side)});
      bins += int64_t{side} * side;
    }
    maxima_ = scratch_.add(bins * bin_stride_, machine.threads());
    places_ = scratch_.add(bins * bin_stride_, machine.threads());
  }

  size_t operation_count() const override { return cut_ == nullptr ? 1 : 2; }

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(batch.size(), [&](int64_t image, int worker) {
      float* flat = flat_.in(frame.scratch, worker);
      const Area map = map_of(frame, image);
      if (pyramid_.kind == model::PoolKind::average) {
        average(map, flat);
      } else if (pyramid_.levels.empty()) {
        flatten(map, map_.in(frame.scratch, worker), flat);
      } else {
        for (const Level& level : levels_) pool_level(frame, image, map, level, worker);
      }
      store(flat, frame, op_.output, image, outputs_);
    });
  }

 private:
  struct Level {
    int side;
    int64_t first_bin;
    int finer;  ///< an earlier level whose bins make up this one's, or -1
  };

  /// Bin i of n is exactly bins k i to k i + k - 1 of k n. Winners must be found on the map itself.
  int finer_level(int side) const {
    if (op_.winners != no_tensor) return -1;
    int index = static_cast<int>(levels_.size()) - 1;
    while (index >= 0 && levels_[index].side % side != 0) --index;
    return index;
  }

  Area map_of(const Frame& frame, int64_t image) const {
    const Shape& in = pyramid_.input;
    if (cut_ == nullptr)
      return {rows_of(program_, frame, op_.input, channels_).at(image * in.pixels()), in.width};
    const int32_t* place = frame.at<const int32_t>(cut_->places) + image * 2;
    return {rows_of(program_, frame, cut_->maps, channels_).at(place[0]), place[1]};
  }

  void average(const Area& map, float* means) const {
    const Shape& in = pyramid_.input;
    const int64_t run = cut_ == nullptr ? in.pixels() : in.width;
    std::fill_n(means, channels_, 0.0F);
    for (int64_t y = 0; y < in.pixels() / run; ++y) {
      machine_.norms.add_sums(
          {.maps = map.pixels.at(y * map.row_pixels), .pixels = run, .channels = in.channels},
          means, nullptr);
    }
    for (int64_t c = 0; c < channels_; ++c) means[c] /= static_cast<float>(in.pixels());
  }

  void flatten(const Area& map, float* work, float* flat) const {
    const Shape& in = pyramid_.input;
    machine_.pointwise.convert(map, {{work, channels_}, in.width},
                               {in.height, 1, in.width * in.channels});
    transpose(work, in.pixels(), channels_, channels_, flat, in.pixels());
  }

  void pool_level(const Frame& frame, int64_t image, Area map, const Level& level,
                  int worker) const {
    float* all = maxima_.in(frame.scratch, worker);
    Shape in = pyramid_.input;
    if (level.finer >= 0) {
      const Level& finer = levels_[level.finer];
      map = {{all + finer.first_bin * bin_stride_, bin_stride_}, finer.side};
      in.height = in.width = finer.side;
    }
    float* maxima = all + level.first_bin * bin_stride_;
    auto* places = reinterpret_cast<int32_t*>(places_.in(frame.scratch, worker));
    const int bins = level.side * level.side;
    for (int bin = 0; bin < bins; ++bin) {
      const int row = bin / level.side;
      const int column = bin % level.side;
      machine_.windows.bin_maxima(
          {map.pixels, static_cast<int>(map.row_pixels), in.channels,
           bin_begin(row, level.side, in.height), bin_end(row, level.side, in.height),
           bin_begin(column, level.side, in.width), bin_end(column, level.side, in.width)},
          maxima + bin * bin_stride_,
          op_.winners == no_tensor ? nullptr : places + bin * bin_stride_);
    }
    const int64_t start = level.first_bin * channels_;
    transpose(maxima, bins, channels_, bin_stride_, flat_.in(frame.scratch, worker) + start, bins);
    if (auto* winners = frame.at<int32_t>(op_.winners)) {
      transpose(places, bins, channels_, bin_stride_, winners + image * outputs_ + start, bins);
    }
  }

  const PyramidForward& op_;
  const CutWindows* cut_;
  int64_t bin_stride_;
  std::vector<Level> levels_;
  ScratchPlan::Slot maxima_;
  ScratchPlan::Slot places_;
};

class Backward final : public PyramidKernel {
 public:
  Backward(const Machine& machine, const Program& program, const PyramidBackward& op)
      : PyramidKernel(machine, program, op.pyramid), op_(op) {}

  void run(const Frame& frame, const Batch& batch) override {
    machine_.pool.parallel_for(batch.size(), [&](int64_t image, int worker) {
      float* map = map_.in(frame.scratch, worker);
      float* flat = flat_.in(frame.scratch, worker);
      load(frame, op_.output_gradient, image, outputs_, flat);
      const int64_t pixels = pyramid_.input.pixels();
      if (pyramid_.kind == model::PoolKind::average) {
        for (int64_t c = 0; c < channels_; ++c) flat[c] /= static_cast<float>(pixels);
        for (int64_t pixel = 0; pixel < pixels; ++pixel)
          std::copy_n(flat, channels_, map + pixel * channels_);
      } else if (pyramid_.levels.empty()) {
        transpose(flat, channels_, pixels, pixels, map, channels_);
      } else {
        spread(flat, frame.at<const int32_t>(op_.winners) + image * outputs_, map);
      }
      store(map, frame, op_.input_gradient, image, inputs_);
    });
  }

 private:
  void spread(const float* gradient, const int32_t* winners, float* map) const {
    std::fill_n(map, inputs_, 0.0F);
    for (const int level : pyramid_.levels) {
      for (int64_t c = 0; c < channels_; ++c) {
        for (int bin = 0; bin < level * level; ++bin)
          map[*winners++ * channels_ + c] += *gradient++;
      }
    }
  }

  const PyramidBackward& op_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program, const PyramidForward& op,
                          const CutWindows* cut) {
  return std::make_unique<Forward>(machine, program, op, cut);
}

KernelPointer make_kernel(const Machine& machine, const Program& program,
                          const PyramidBackward& op) {
  return std::make_unique<Backward>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
