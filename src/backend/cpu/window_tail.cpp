// Tails with LRN or pooling, both ways. Each row of a map passes through all stages as f32 while it
// is in the cache, so memory is read once and written once.
#include <algorithm>
#include <initializer_list>
#include <vector>

#include "backend/arithmetic.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/unit.h"

namespace rectifier::backend::cpu {
namespace {

// A row goes through the stages in runs of about this many elements, which stay in L1.
constexpr int run_floats = 1536;

/// What both directions share: bands of rows as tasks, and LRN's buffers.
class WindowTail : public Kernel {
 public:
  std::string name() const override { return "fused pass"; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

 protected:
  WindowTail(const Machine& machine, const Program& program, const Tail& tail, int rows)
      : machine_(machine),
        program_(program),
        tail_(tail),
        pool_(tail.pool.value_or(model::Pool{.size = 1, .stride = 1})),
        bands_(rows, divide_up(rows, divide_up(machine.wanted_tasks(), program.batch))),
        stride_(machine.padded(tail.input.channels)),
        row_floats_(stride_ * tail.input.width),
        run_pixels_(std::clamp(run_floats / tail.input.channels, 1, tail.input.width)) {
    if (!tail.lrn) return;
    const int margin = machine.padded(tail.lrn->size / 2);
    group_stride_ = machine.padded(tail.input.channels / tail.lrn->groups + tail.lrn->size / 2);
    lrn_margin_ = margin;
    lrn_floats_ = margin + group_stride_ * tail.lrn->groups * run_pixels_ + margin;
    lrn_work_ = scratch_.add(2 * lrn_floats_, machine.threads());
  }

  LrnRow start_lrn(const Frame& frame, int worker) const {
    if (!tail_.lrn) return {};
    float* work = lrn_work_.in(frame.scratch, worker);
    std::fill_n(work, 2 * lrn_floats_, 0.0F);
    return {*tail_.lrn,
            tail_.input.channels,
            stride_,
            {work + lrn_margin_, work + lrn_floats_ + lrn_margin_},
            group_stride_};
  }

  /// Row `y` of an image's map.
  Rows row_of(const Frame& frame, TensorId tensor, const Shape& shape, int64_t image, int y) const {
    return rows_of(program_, frame, tensor, shape.channels)
        .at((image * shape.height + y) * shape.width);
  }

  /// Calls `visit(first pixel, extent)` for each run of a row, while it fetches the next run of
  /// `streamed`. The hardware would not, as a run is walked a vector of channels at a time.
  template <class Visit>
  void for_each_run(std::initializer_list<Rows> streamed, const Visit& visit) const {
    for (int x = 0; x < tail_.input.width; x += run_pixels_) {
      const int pixels = std::min(run_pixels_, tail_.input.width - x);
      for (const Rows& row : streamed) row.at(x + pixels).prefetch(run_pixels_, row.stride);
      visit(x, Extent{1, pixels, tail_.input.channels});
    }
  }

  uint8_t* winners_row(const Frame& frame, TensorId tensor, int64_t image, int y) const {
    const Shape& shape = tail_.output;
    if (tensor == no_tensor) return nullptr;
    return frame.at<uint8_t>(tensor) + (image * shape.height + y) * shape.width * shape.channels;
  }

  const Machine& machine_;
  const Program& program_;
  const Tail& tail_;
  model::Pool pool_;  ///< 1 x 1 if the tail has none
  Parts bands_;
  int64_t stride_;  ///< between the pixels of a row buffer
  int64_t row_floats_;
  int run_pixels_;
  ScratchPlan scratch_;

 private:
  int64_t group_stride_ = 0;
  int64_t lrn_margin_ = 0;
  int64_t lrn_floats_ = 0;
  ScratchPlan::Slot lrn_work_;
};

class Forward final : public WindowTail {
 public:
  Forward(const Machine& machine, const Program& program, const TailForward& op,
          const NormForward* norm)
      : WindowTail(machine, program, op.tail, op.tail.output.height),
        op_(op),
        input_(norm != nullptr ? norm->input : op.input),
        values_(machine, op.tail, norm, program.batch),
        ring_rows_(std::min(pool_.size, op.tail.input.height)),
        ring_(scratch_.add(ring_rows_ * row_floats_, machine.threads())),
        window_rows_(static_cast<size_t>(ring_rows_) * machine.threads()) {}

  size_t operation_count() const override { return input_ == op_.input ? 1 : 2; }

  void run(const Frame& frame, const Batch& batch) override {
    values_.load(frame, batch.size());
    machine_.pool.parallel_for(int64_t{batch.size()} * bands_.count, [&](int64_t task, int worker) {
      const int64_t image = task / bands_.count;
      run_band(frame, values_.of(image), image, task % bands_.count, worker);
    });
  }

 private:
  void run_band(const Frame& frame, const Unit& unit, int64_t image, int64_t band, int worker) {
    const LrnRow lrn = start_lrn(frame, worker);
    const float** rows = &window_rows_[static_cast<size_t>(worker) * ring_rows_];
    int prepared = 0;  // the input rows before this one are in the ring, or are not needed
    for (int y = bands_.begin(band); y < bands_.begin(band) + bands_.length(band); ++y) {
      const int start = y * pool_.stride - pool_.pad;
      const int top = std::max(start, 0);
      const int bottom = std::min(start + pool_.size, tail_.input.height);
      for (int row = top; row < bottom; ++row) {
        float* buffer = ring_.in(frame.scratch, worker) + row % ring_rows_ * row_floats_;
        rows[row - top] = buffer;
        if (row < prepared) continue;
        const Rows input = row_of(frame, input_, tail_.input, image, row);
        for_each_run({input}, [&](int x, Extent run) {
          float* values = buffer + x * stride_;
          machine_.pointwise.activate({input.at(x)}, {{values, stride_}}, run, unit);
          if (tail_.lrn) machine_.windows.lrn(lrn, run.columns, values);
        });
      }
      prepared = bottom;
      machine_.windows.pool(
          {.pool = pool_,
           .inputs = rows,
           .input_rows = bottom - top,
           .input_width = tail_.input.width,
           .input_stride = stride_,
           .output = row_of(frame, op_.output, tail_.output, image, y),
           .winners = winners_row(frame, op_.winners, image, y),
           .output_width = tail_.output.width,
           .channels = tail_.output.channels,
           .rows_above = top - start,
           .counted_rows = pooled_count(pool_, start, tail_.input.height) - (bottom - top)});
    }
  }

  const TailForward& op_;
  TensorId input_;
  NormedUnitValues values_;
  int ring_rows_;
  ScratchPlan::Slot ring_;
  std::vector<const float*> window_rows_;  ///< by thread
};

class Backward final : public WindowTail {
 public:
  Backward(const Machine& machine, const Program& program, const TailBackward& op)
      : WindowTail(machine, program, op.tail, op.tail.input.height),
        op_(op),
        values_(machine, op.tail),
        from_input_(op.tail.saved == Saved::input),
        tasks_(int64_t{program.batch} * bands_.count),
        // The shares after the tasks' take what a window's later rows would count again.
        sums_(machine, op, tasks_ + machine.threads(), scratch_),
        spread_(scratch_.add(row_floats_, machine.threads())),
        // A padded pool's rows can be longer than its input's.
        second_(scratch_.add(std::max(row_floats_, stride_ * op.tail.output.width),
                             machine.threads())) {}

  void run(const Frame& frame, const Batch& batch) override {
    const Unit unit = values_.load(frame);
    const int64_t tasks = int64_t{batch.size()} * bands_.count;
    sums_.clear(frame, tasks);
    machine_.pool.parallel_for(tasks, [&](int64_t task, int worker) {
      const Row first{frame, unit, start_lrn(frame, worker), task, task / bands_.count, worker};
      const int64_t band = task % bands_.count;
      for (int y = bands_.begin(band); y < bands_.begin(band) + bands_.length(band); ++y) {
        run_row(first, y);
      }
    });
    sums_.finish(frame, tasks);
  }

 private:
  struct Row {
    const Frame& frame;
    const Unit& unit;
    LrnRow lrn;
    int64_t task;
    int64_t image;
    int worker;
  };

  void run_row(const Row& at, int y) const {
    float* spread = spread_.in(at.frame.scratch, at.worker);
    std::fill_n(spread, row_floats_, 0.0F);
    const int last = std::min((y + pool_.pad) / pool_.stride, tail_.output.height - 1);
    for (int output_y = divide_up(std::max(y + pool_.pad - pool_.size + 1, 0), pool_.stride);
         output_y <= last; ++output_y) {
      const int top = output_y * pool_.stride - pool_.pad;
      machine_.windows.unpool({.pool = pool_,
                               .window_row = y - top,
                               .window_height = pooled_count(pool_, top, tail_.input.height),
                               .gradient = pooled_gradient(at, output_y, y == std::max(top, 0)),
                               .winners = winners_row(at.frame, op_.winners, at.image, output_y),
                               .output_width = tail_.output.width,
                               .spread = spread,
                               .spread_stride = stride_,
                               .input_width = tail_.input.width,
                               .channels = tail_.input.channels});
    }

    const Rows result = row_of(at.frame, op_.input_gradient, tail_.input, at.image, y);
    const Rows input = from_input_ ? row_of(at.frame, op_.saved, tail_.input, at.image, y) : Rows();
    for_each_run({input, result}, [&](int x, Extent run) {
      finish_run(at, run, spread + x * stride_, input.at(x), result.at(x));
    });
  }

  /// From the gradient at the pool's input to that at the tail's.
  void finish_run(const Row& at, Extent run, float* gradient, Rows input, Rows result) const {
    UnitGradient maps{.gradient = {{gradient, stride_}},
                      .saved = {input},
                      .saved_is_input = true,
                      .result = {result}};
    if (!from_input_) {
      if (result.data != nullptr) machine_.pointwise.convert(maps.gradient, maps.result, run);
      return;
    }
    if (tail_.lrn) {
      float* activated = second_.in(at.frame.scratch, at.worker);
      machine_.pointwise.activate(maps.saved, {{activated, stride_}}, run, at.unit);
      machine_.windows.lrn_gradient(at.lrn, run.columns, activated, gradient);
    }
    sums_.attach(maps, at.frame, at.task);
    machine_.pointwise.activation_gradient(maps, run, at.unit);
  }

  /// A saved output holds only the winners, so there the activation's gradient comes first.
  Rows pooled_gradient(const Row& at, int y, bool first_use) const {
    const Rows gradient = row_of(at.frame, op_.output_gradient, tail_.output, at.image, y);
    if (from_input_) return gradient;
    const Rows result{second_.in(at.frame.scratch, at.worker), gradient.stride};
    UnitGradient maps{.gradient = {gradient},
                      .saved = {row_of(at.frame, op_.saved, tail_.output, at.image, y)},
                      .result = {result}};
    sums_.attach(maps, at.frame, first_use ? at.task : tasks_ + at.worker);
    machine_.pointwise.activation_gradient(maps, {1, tail_.output.width, tail_.output.channels},
                                           at.unit);
    return result;
  }

  const TailBackward& op_;
  UnitValues values_;
  bool from_input_;
  int64_t tasks_;
  UnitSums sums_;
  ScratchPlan::Slot spread_;
  ScratchPlan::Slot second_;
};

}  // namespace

KernelPointer make_window_tail(const Machine& machine, const Program& program,
                               const TailForward& op, const NormForward* norm) {
  return std::make_unique<Forward>(machine, program, op, norm);
}

KernelPointer make_window_tail(const Machine& machine, const Program& program,
                               const TailBackward& op) {
  return std::make_unique<Backward>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
