// Under a max pool only the winners have a gradient. A first layer has few input channels, which
// suits no dense method, so it sums over the winners alone and never spreads the gradient out.
#include <algorithm>
#include <vector>

#include "backend/cpu/kernels.h"
#include "backend/cpu/unit.h"

namespace rectifier::backend::cpu {
namespace {

class SparseGradient final : public Kernel {
 public:
  SparseGradient(const Machine& machine, const Program& program, const TailBackward& tail,
                 const WeightGradient& op)
      : machine_(machine),
        program_(program),
        tail_(tail),
        op_(op),
        pool_(*tail.tail.pool),
        run_(op.product.kernel * op.product.input.channels),
        filter_floats_(int64_t{op.product.kernel} * machine.padded(run_)),
        row_stride_(spread_stride(int64_t{op.product.input.width + 2 * op.product.pad} *
                                      op.product.input.channels +
                                  machine.products.lanes)),
        band_rows_(pool_.size + op.product.kernel - 1),
        stretches_(tail.tail.output.width, 20),
        values_(machine, tail.tail),
        sums_(machine, tail, machine.wanted_tasks(), scratch_),
        band_(scratch_.add(band_rows_ * row_stride_, machine.threads())),
        gradient_(scratch_.add(int64_t{tail.tail.output.width} * tail.tail.output.channels,
                               machine.threads())),
        shares_(scratch_.add(op.product.output.channels * filter_floats_, machine.wanted_tasks())) {
    for (int place = 0; place < pool_.size * pool_.size; ++place) {
      places_.push_back(place / pool_.size * row_stride_ +
                        int64_t{place % pool_.size} * op.product.input.channels);
    }
    for (int row = 0; row < op.product.kernel; ++row) {
      for (int i = 0; i < run_; i += machine.products.lanes)
        vectors_.push_back(row * row_stride_ + i);
    }
  }

  std::string name() const override { return "sum over the winners, f32"; }
  size_t operation_count() const override { return 2; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    const Unit unit = values_.load(frame);
    const int64_t rows = int64_t{batch.size()} * tail_.tail.output.height;
    const int64_t tasks = std::min<int64_t>(rows, machine_.wanted_tasks());
    sums_.clear(frame, tasks);
    machine_.pool.parallel_for(tasks, [&](int64_t task, int worker) {
      std::fill_n(shares_.in(frame.scratch, task), shares_.stride, 0.0F);
      std::fill_n(band_.in(frame.scratch, worker), band_.stride, 0.0F);
      for (int64_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row) {
        add_row(frame, unit, row, task, worker);
      }
    });
    sums_.finish(frame, tasks);
    add_shares(frame, tasks);
  }

 private:
  /// `row` counts the pooled rows of the whole batch.
  void add_row(const Frame& frame, const Unit& unit, int64_t row, int64_t task, int worker) const {
    const Shape& pooled = tail_.tail.output;
    const int64_t pixel = row * pooled.width;
    float* gradient = gradient_.in(frame.scratch, worker);
    UnitGradient maps{
        .gradient = {rows_of(program_, frame, tail_.output_gradient, pooled.channels).at(pixel)},
        .saved = {rows_of(program_, frame, tail_.saved, pooled.channels).at(pixel)},
        .result = {{gradient, pooled.channels}}};
    sums_.attach(maps, frame, task);
    machine_.pointwise.activation_gradient(maps, {1, pooled.width, pooled.channels}, unit);

    float* band = band_.in(frame.scratch, worker);
    load_band(frame, row / pooled.height, static_cast<int>(row % pooled.height) * pool_.stride,
              band);
    for (int x = 0; x < pooled.width; x += stretches_.size) {
      const int64_t window_stride = int64_t{pool_.stride} * op_.product.input.channels;
      machine_.windows.add_winning_patches(
          {.gradient = gradient + int64_t{x} * pooled.channels,
           .winners = frame.at<uint8_t>(tail_.winners) + (pixel + x) * pooled.channels,
           .windows = std::min(stretches_.size, pooled.width - x),
           .filters = pooled.channels,
           .band = band + x * window_stride,
           .window_stride = window_stride,
           .places = places_.data(),
           .vectors = vectors_,
           .sums = shares_.in(frame.scratch, task)});
    }
  }

  /// The input under one row of windows, as f32 between columns of padding that stay zero.
  void load_band(const Frame& frame, int64_t image, int top, float* band) const {
    const Shape& in = op_.product.input;
    const int length = in.width * in.channels;
    const Rows map = rows_of(program_, frame, op_.input, length).at(image * in.height);
    band += ptrdiff_t{op_.product.pad} * in.channels;
    for (int y = top - op_.product.pad; y < top - op_.product.pad + band_rows_;
         ++y, band += row_stride_) {
      if (y < 0 || y >= in.height) {
        std::fill_n(band, length, 0.0F);
      } else {
        machine_.pointwise.convert({map.at(y)}, {{band, 0}}, {1, 1, length});
      }
    }
  }

  void add_shares(const Frame& frame, int64_t tasks) const {
    const int64_t runs = int64_t{op_.product.output.channels} * op_.product.kernel;
    auto* result = frame.at<float>(op_.weight_gradient);
    std::fill_n(result, runs * run_, 0.0F);
    for (int64_t task = 0; task < tasks; ++task) {
      for (int64_t run = 0; run < runs; ++run) {
        const float* share = shares_.in(frame.scratch, task) + run * machine_.padded(run_);
        for (int i = 0; i < run_; ++i) result[run * run_ + i] += share[i];
      }
    }
  }

  const Machine& machine_;
  const Program& program_;
  const TailBackward& tail_;
  const WeightGradient& op_;
  model::Pool pool_;
  int run_;  ///< the weights in one row of a filter, whose inputs are contiguous
  int64_t filter_floats_;
  int64_t row_stride_;
  int band_rows_;
  Parts stretches_;  ///< of a row's windows, whose input stays in L1 for all the filters
  UnitValues values_;
  ScratchPlan scratch_;
  UnitSums sums_;
  ScratchPlan::Slot band_;
  ScratchPlan::Slot gradient_;
  ScratchPlan::Slot shares_;
  std::vector<int64_t> places_;
  std::vector<int64_t> vectors_;
};

}  // namespace

KernelPointer make_sparse_gradient(const Machine& machine, const Program& program,
                                   const TailBackward& tail, const WeightGradient& op) {
  return std::make_unique<SparseGradient>(machine, program, tail, op);
}

}  // namespace rectifier::backend::cpu
