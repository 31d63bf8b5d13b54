// Norm, bias, sum, activation and dropout, both ways, on runs of pixels that fit L1.
#include <algorithm>
#include <initializer_list>
#include <utility>

#include "backend/arithmetic.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/unit.h"

namespace rectifier::backend::cpu {
namespace {

constexpr int run_elements = 1024;

/// What both directions share: the division of the batch's pixels into tasks and runs.
class ElementwiseTail : public Kernel {
 public:
  std::string name() const override { return "fused pass"; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

 protected:
  ElementwiseTail(const Machine& machine, const Program& program, const Tail& tail)
      : machine_(machine),
        program_(program),
        tail_(tail),
        channels_(tail.input.channels),
        run_pixels_(std::max(1, run_elements / channels_)),
        buffer_(scratch_.add(int64_t{run_pixels_} * channels_, machine.threads())) {}

  int64_t task_count(int images) const {
    return std::min<int64_t>(divide_up<int64_t>(images * tail_.input.pixels(), run_pixels_),
                             machine_.wanted_tasks());
  }

  /// Calls `visit(task, first pixel, extent, the thread's buffer)` for each run, while it fetches
  /// the next run of `streamed`. No run crosses a multiple of `period` pixels.
  template <class Visit>
  void for_each_run(const Frame& frame, const Batch& batch, int64_t period,
                    std::initializer_list<TensorId> streamed, const Visit& visit) const {
    const int64_t pixels = batch.size() * tail_.input.pixels();
    const int64_t tasks = task_count(batch.size());
    machine_.pool.parallel_for(tasks, [&](int64_t task, int worker) {
      const int64_t end = pixels * (task + 1) / tasks;
      for (int64_t pixel = pixels * task / tasks; pixel < end;) {
        const int64_t stop = std::min({end, pixel + run_pixels_, (pixel / period + 1) * period});
        for (const TensorId tensor : streamed) {
          area(frame, tensor, stop)
              .pixels.prefetch(1, std::min<int64_t>(run_pixels_, end - stop) * channels_);
        }
        visit(task, pixel, Extent{1, static_cast<int>(stop - pixel), channels_},
              buffer_.in(frame.scratch, worker));
        pixel = stop;
      }
    });
  }

  Area area(const Frame& frame, TensorId tensor, int64_t pixel) const {
    return {rows_of(program_, frame, tensor, channels_).at(pixel)};
  }

  void drop(const Batch& batch, int64_t first_pixel, Extent run, float* values) const {
    const auto& [rate, scale, seed, layer, first_group] = *tail_.dropout;
    for (int64_t pixel = first_pixel; pixel < first_pixel + run.columns; ++pixel) {
      const uint64_t draw = batch.samples[pixel / tail_.input.pixels()].draw;
      auto element = static_cast<uint32_t>(pixel % tail_.input.pixels() * channels_);
      for (const uint32_t end = element + channels_; element < end;) {
        const uint32_t keeps =
            rate > 0 ? dropout_keeps(seed, layer, draw, first_group + element / 8, rate) : 0xFF;
        for (const uint32_t stop = std::min(end, element / 8 * 8 + 8); element < stop; ++element) {
          *values++ *= scale * static_cast<float>(keeps >> element % 8 & 1);
        }
      }
    }
  }

  const Machine& machine_;
  const Program& program_;
  const Tail& tail_;
  int channels_;
  int run_pixels_;
  ScratchPlan scratch_;
  ScratchPlan::Slot buffer_;
};

class Forward final : public ElementwiseTail {
 public:
  Forward(const Machine& machine, const Program& program, const TailForward& op,
          const NormForward* norm)
      : ElementwiseTail(machine, program, op.tail),
        op_(op),
        input_(norm != nullptr ? norm->input : op.input),
        values_(machine, op.tail, norm, program.batch) {}

  size_t operation_count() const override { return input_ == op_.input ? 1 : 2; }

  void run(const Frame& frame, const Batch& batch) override {
    values_.load(frame, batch.size());
    const int64_t pixels = tail_.input.pixels();
    for_each_run(frame, batch, values_.group_end(0) * pixels, {input_, op_.addend},
                 [&](int64_t /*task*/, int64_t pixel, Extent run, float* buffer) {
                   const Area output = area(frame, op_.output, pixel);
                   const Area held{{buffer, channels_}};
                   machine_.pointwise.activate_sum(
                       area(frame, input_, pixel), area(frame, op_.addend, pixel),
                       tail_.dropout ? held : output, run, values_.of(pixel / pixels));
                   if (!tail_.dropout) return;
                   drop(batch, pixel, run, buffer);
                   machine_.pointwise.convert(held, output, run);
                 });
  }

 private:
  const TailForward& op_;
  TensorId input_;
  NormedUnitValues values_;
};

class Backward final : public ElementwiseTail {
 public:
  Backward(const Machine& machine, const Program& program, const TailBackward& op)
      : ElementwiseTail(machine, program, op.tail),
        op_(op),
        values_(machine, op.tail),
        identity_(machine, empty_),
        sums_(machine, op, task_count(program.batch), scratch_) {}

  void run(const Frame& frame, const Batch& batch) override {
    const Unit unit = values_.load(frame);
    sums_.clear(frame, task_count(batch.size()));
    const Unit identity = identity_.load(frame);
    for_each_run(frame, batch, batch.size() * tail_.input.pixels(),
                 {op_.output_gradient, op_.other_gradient, op_.saved},
                 [&](int64_t task, int64_t pixel, Extent run, float* buffer) {
                   UnitGradient maps{.gradient = area(frame, op_.output_gradient, pixel),
                                     .other = area(frame, op_.other_gradient, pixel),
                                     .saved = area(frame, op_.saved, pixel),
                                     .saved_is_input = tail_.saved == Saved::input,
                                     .result = area(frame, op_.input_gradient, pixel)};
                   if (tail_.dropout) {
                     const Area held{{buffer, channels_}};
                     machine_.pointwise.activate_sum(maps.gradient, std::exchange(maps.other, {}),
                                                     held, run, identity);
                     drop(batch, pixel, run, buffer);
                     maps.gradient = held;
                   }
                   sums_.attach(maps, frame, task);
                   machine_.pointwise.activation_gradient(maps, run, unit);
                 });
    sums_.finish(frame, task_count(batch.size()));
  }

 private:
  const TailBackward& op_;
  Tail empty_{.input = op_.tail.input};
  UnitValues values_;
  UnitValues identity_;
  UnitSums sums_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program, const TailForward& op,
                          const NormForward* norm) {
  if (!op.tail.elementwise()) return make_window_tail(machine, program, op, norm);
  return std::make_unique<Forward>(machine, program, op, norm);
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const TailBackward& op) {
  if (!op.tail.elementwise()) return make_window_tail(machine, program, op);
  return std::make_unique<Backward>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
