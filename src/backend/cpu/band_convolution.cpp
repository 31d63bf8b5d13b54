#include "backend/cpu/band_convolution.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>

#include "backend/arithmetic.h"
#include "backend/cpu/panels.h"

namespace rectifier::backend::cpu {
namespace {

// The pixels of a row that are multiplied at every point before they are transformed back.
constexpr int run_pixels = 36;

/// A task makes some rows of one image's result. Its bands fill a ring of f32 rows, from which the
/// tail takes each row, or each row of a pool's windows, as soon as it is there.
class BandConvolution final : public Kernel {
 public:
  BandConvolution(const Machine& machine, WeightForms& forms, const Program& program,
                  const ProductPass& op, const BandRoutines& band, const FusedTail& tail)
      : machine_(machine),
        program_(program),
        op_(op),
        band_(band),
        operations_(1 + tail.operation_count()),
        tail_(tail.forward),
        pool_(pools() ? *tail_->tail.pool : model::Pool{.size = 1, .stride = 1}),
        result_(tail_ != nullptr ? tail_->tail.output : op.product.output),
        needed_(tail.needed_part(op.product.output)),
        depth_(band_depth(machine, op.product)),
        input_stride_(depth_ / band.taps),
        row_length_(round_up((op.product.input.width + 2 * op.product.pad) * input_stride_,
                             2 * machine.products.lanes)),
        row_stride_(spread_stride(row_length_)),
        slabs_(result_.channels, machine.products.slab, machine.products.lanes),
        runs_(needed_.width, run_pixels, row_group),
        strips_(choose_strips()),
        pixel_stride_(machine.padded(result_.channels)),
        ring_rows_(band.outputs +
                   (band.outputs % pool_.size == 0 && pool_.size == pool_.stride && pool_.pad == 0
                        ? 0
                        : pool_.size - 1)),
        ring_stride_(spread_stride(pixel_stride_ * needed_.width)),
        panels_(Panels::of_columns(machine.products, slabs_.size, depth_)),
        kept_(forms, program, op.weights, name(), panels_.bytes() * slabs_.count * band_points),
        inputs_(scratch_.add(2 * band_points * row_stride_, machine.threads())),
        products_(scratch_.add(std::max(runs_.size, 2 * depth_) * band_points * max_slab,
                               machine.threads())),
        ring_(scratch_.add((ring_rows_ + 1) * ring_stride_, machine.threads())),
        window_rows_(static_cast<size_t>(pool_.size) * machine.threads()) {
    if (tail_ != nullptr) values_.emplace(machine, tail_->tail, tail.norm, program.batch);
  }

  std::string name() const override {
    return fmt::format("Winograd F({},{}) in bands, {}", band_.outputs, band_.taps,
                       machine_.arithmetic());
  }
  size_t operation_count() const override { return operations_; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    const auto transform = [&](float* filters) {
      machine_.pool.parallel_for(slabs_.count, [&](int64_t slab, int worker) {
        transform_filters(frame, slab, filters, products_.in(frame.scratch, worker));
      });
    };
    filters_ = kept_.update(frame, batch, transform);
    if (values_) {
      unit_ = values_->load_fixed(frame);
      // A rising activation commutes with a maximum, and then has far fewer values to do.
      const auto rises = [&](int c) { return unit_.scales[c] >= 0 && unit_.slopes[c] >= 0; };
      pools_first_ = tail_->tail.max_pools() &&
                     std::ranges::all_of(std::views::iota(0, result_.channels), rises);
    }
    machine_.pool.parallel_for(
        int64_t{batch.size()} * strips_.count, [&](int64_t task, int worker) {
          run_strip({frame, task / strips_.count, worker}, task % strips_.count);
        });
  }

 private:
  struct Task {
    const Frame& frame;
    int64_t image;
    int worker;
  };

  bool pools() const { return tail_ != nullptr && tail_->tail.pool; }
  /// The convolution's rows under row `y` of the result.
  int top_of(int y) const { return std::max(y * pool_.stride - pool_.pad, 0); }
  int bottom_of(int y) const {
    return std::min(y * pool_.stride - pool_.pad + pool_.size, needed_.height);
  }

  Parts choose_strips() const {
    const int band_rows = divide_up(band_.outputs, pool_.stride);
    const int rows = divide_up(result_.height, divide_up(machine_.wanted_tasks(), program_.batch));
    // Overlapping windows make neighbouring strips repeat rows.
    const int least = pool_.size > pool_.stride ? 2 * band_rows : band_rows;
    return {result_.height, std::max(rows, least), band_rows};
  }

  void transform_filters(const Frame& frame, int64_t slab, float* filters, float* work) const {
    const int channels = op_.product.input.channels;
    const int64_t fan_in = op_.product.fan_in();
    const int64_t stride = int64_t{depth_} * max_slab;
    const float* weights = frame.at<const float>(op_.weights) + slabs_.begin(slab) * fan_in;
    std::fill_n(work, band_.taps * stride, 0.0F);
    for (int64_t tap = 0; tap < band_.taps * band_.taps; ++tap) {
      transpose(weights + tap * channels, slabs_.length(slab), channels, fan_in,
                work + tap * input_stride_ * max_slab, max_slab);
    }
    float* points = work + band_points * stride;
    band_.filter(work, points, stride, stride);
    for (int point = 0; point < band_points; ++point) {
      machine_.products.pack_columns({points + point * stride, max_slab}, slabs_.length(slab),
                                     depth_, panels_.at(filters, slab * band_points + point));
    }
  }

  void run_strip(const Task& task, int64_t strip) {
    std::fill_n(inputs_.in(task.frame.scratch, task.worker), band_points * row_stride_, 0.0F);
    int made = 0;  // the rows before this one are in the ring, or are not needed
    for (int y = strips_.begin(strip); y < strips_.begin(strip) + strips_.length(strip); ++y) {
      for (made = std::max(made, top_of(y)); made < bottom_of(y); made += band_.outputs) {
        make_band(task, made);
      }
      write_row(task, y);
    }
  }

  float* ring_row(const Task& task, int row) const {
    return ring_.in(task.frame.scratch, task.worker) + row % ring_rows_ * ring_stride_;
  }

  /// The input under the band at `top`, as f32 between columns of padding that stay zero.
  void load_band(const Task& task, int top, float* rows, Prefetcher& next) const {
    const Shape& in = op_.product.input;
    const Rows map =
        rows_of(program_, task.frame, op_.input, in.channels).at(task.image * in.pixels());
    const Extent extent = input_stride_ == in.channels ? Extent{1, 1, in.width * in.channels}
                                                       : Extent{1, in.width, in.channels};
    const int first = top - op_.product.pad;
    rows += op_.product.pad * input_stride_;
    for (int64_t y = first; y < first + band_points; ++y, rows += row_stride_) {
      if (y < 0 || y >= in.height) {
        std::fill_n(rows, in.width * input_stride_, 0.0F);
      } else {
        machine_.pointwise.convert({map.at(y * in.width)}, {{rows, input_stride_}}, extent);
      }
    }
    next.add(map.at(int64_t{first + band_points} * in.width), 1,
             int64_t{band_.outputs} * in.width * in.channels);
  }

  void make_band(const Task& task, int top) const {
    const ProductRoutines& routines = machine_.products;
    float* rows = inputs_.in(task.frame.scratch, task.worker);
    float* points = rows + band_points * row_stride_;
    Prefetcher prefetcher;
    load_band(task, top, rows, prefetcher);
    prefetcher.spread_over(routines.total_steps(needed_.width, depth_) * band_points);
    band_.input(rows, points, row_stride_, row_length_);
    std::array<std::array<float, run_pixels>, band_points> scales;
    for (int point = 0; point < band_points && routines.depth_per_word == 2; ++point) {
      float* row = points + point * row_stride_;
      scales[point].fill(band_.pack(row, row_length_, depth_, row));
    }

    const int64_t pixel_words = routines.steps(input_stride_);
    float* products = products_.in(task.frame.scratch, task.worker);
    std::array<float*, band_points> targets{};
    for (int slab = 0; slab < slabs_.count; ++slab) {
      for (int run = 0; run < runs_.count; ++run) {
        for (int point = 0; point < band_points; ++point) {
          const Panel left{points + point * row_stride_ + runs_.begin(run) * pixel_words,
                           scales[point].data(), pixel_words};
          routines.multiply(left, runs_.length(run),
                            panels_.at(filters_, slab * band_points + point), slabs_.length(slab),
                            depth_, products + point * max_slab, band_points * max_slab, false,
                            prefetcher);
        }
        for (int row = 0; row < band_.outputs; ++row) {
          targets[row] =
              ring_row(task, top + row) + runs_.begin(run) * pixel_stride_ + slabs_.begin(slab);
        }
        band_.output(products, runs_.length(run), slabs_.length(slab), targets.data(),
                     pixel_stride_);
      }
    }
    for (int row = top; row < top + band_.outputs && pools() && !pools_first_; ++row) {
      const Area values{{ring_row(task, row), pixel_stride_}};
      machine_.pointwise.activate(values, values, {1, needed_.width, result_.channels}, unit_);
    }
  }

  void write_row(const Task& task, int y) {
    const int64_t pixel = (task.image * result_.height + y) * result_.width;
    const auto row_of = [&](TensorId tensor) {
      return rows_of(program_, task.frame, tensor, result_.channels).at(pixel);
    };
    const Extent extent{1, result_.width, result_.channels};
    const Area values{{ring_row(task, y), pixel_stride_}};
    if (tail_ == nullptr) return machine_.pointwise.convert(values, {row_of(op_.output)}, extent);
    const Rows output = row_of(tail_->output);
    if (!pools())
      return machine_.pointwise.activate_sum(values, {row_of(tail_->addend)}, {output}, extent,
                                             unit_);

    const float** rows = &window_rows_[static_cast<size_t>(task.worker) * pool_.size];
    const int count = bottom_of(y) - top_of(y);
    for (int row = 0; row < count; ++row) rows[row] = ring_row(task, top_of(y) + row);
    const int start = y * pool_.stride - pool_.pad;
    const Rows pooled =
        pools_first_ ? Rows(ring_.in(task.frame.scratch, task.worker) + ring_rows_ * ring_stride_,
                            result_.channels)
                     : output;
    auto* winners = task.frame.at<uint8_t>(tail_->winners);
    machine_.windows.pool(
        {.pool = pool_,
         .inputs = rows,
         .input_rows = count,
         .input_width = op_.product.output.width,
         .input_stride = pixel_stride_,
         .output = pooled,
         .winners = winners == nullptr ? nullptr : winners + pixel * result_.channels,
         .output_width = result_.width,
         .channels = result_.channels,
         .rows_above = top_of(y) - start,
         .counted_rows = pooled_count(pool_, start, op_.product.output.height) - count});
    if (pools_first_) machine_.pointwise.activate({pooled}, {output}, extent, unit_);
  }

  const Machine& machine_;
  const Program& program_;
  ProductPass op_;
  const BandRoutines& band_;
  size_t operations_;
  const TailForward* tail_;
  model::Pool pool_;  ///< 1 x 1 if there is none
  Shape result_;
  Shape needed_;  ///< of the convolution's output
  int depth_;
  int input_stride_;  ///< between the pixels of a loaded row
  int64_t row_length_;
  int64_t row_stride_;
  Parts slabs_;   ///< of the output channels
  Parts runs_;    ///< of a row's pixels
  Parts strips_;  ///< of the result's rows
  int64_t pixel_stride_;
  int ring_rows_;
  int64_t ring_stride_;
  Panels panels_;  ///< of the filters, by slab and point
  KeptWeights kept_;
  ScratchPlan scratch_;
  ScratchPlan::Slot inputs_;    ///< a band's rows, then their transform
  ScratchPlan::Slot products_;  ///< also where the filters are transformed
  ScratchPlan::Slot ring_;      ///< and a pooled row
  std::vector<const float*> window_rows_;
  std::optional<NormedUnitValues> values_;
  Unit unit_;
  float* filters_ = nullptr;
  bool pools_first_ = false;
};

}  // namespace

KernelPointer make_band_convolution(const Machine& machine, WeightForms& forms,
                                    const Program& program, const ProductPass& op,
                                    const BandRoutines& band, const FusedTail& tail) {
  return std::make_unique<BandConvolution>(machine, forms, program, op, band, tail);
}

}  // namespace rectifier::backend::cpu
