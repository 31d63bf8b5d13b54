// Bias, activation and dropout, both ways, on runs of pixels that fit L1.
#include <algorithm>

#include "backend/arithmetic.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/unit.h"

namespace rectifier::backend::cpu {
namespace {

constexpr int run_elements = 4096;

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
        values_(machine, tail),
        buffer_(scratch_.add(int64_t{run_pixels_} * channels_, machine.threads())) {}

  int64_t task_count(int images) const {
    return std::min<int64_t>(divide_up<int64_t>(images * tail_.input.pixels(), run_pixels_),
                             machine_.wanted_tasks());
  }

  /// Calls `visit(task, first pixel, extent, the thread's buffer)` for each run.
  template <class Visit>
  void for_each_run(const Frame& frame, const Batch& batch, const Visit& visit) const {
    const int64_t pixels = batch.size() * tail_.input.pixels();
    const int64_t tasks = task_count(batch.size());
    machine_.pool.parallel_for(tasks, [&](int64_t task, int worker) {
      const int64_t end = pixels * (task + 1) / tasks;
      for (int64_t pixel = pixels * task / tasks; pixel < end; pixel += run_pixels_) {
        const Extent run{1, static_cast<int>(std::min<int64_t>(run_pixels_, end - pixel)),
                         channels_};
        visit(task, pixel, run, buffer_.in(frame.scratch, worker));
      }
    });
  }

  Area area(const Frame& frame, TensorId tensor, int64_t pixel) const {
    return {rows_of(program_, frame, tensor, channels_).at(pixel)};
  }

  void drop(const Batch& batch, int64_t first_pixel, Extent run, float* values) const {
    const auto& [rate, scale, seed, layer] = *tail_.dropout;
    for (int64_t pixel = first_pixel; pixel < first_pixel + run.columns; ++pixel) {
      const uint64_t draw = batch.samples[pixel / tail_.input.pixels()].draw;
      auto element = static_cast<uint32_t>(pixel % tail_.input.pixels() * channels_);
      for (const uint32_t end = element + channels_; element < end;) {
        const uint32_t keeps =
            rate > 0 ? dropout_keeps(seed, layer, draw, element / 8, rate) : 0xFF;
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
  UnitValues values_;
  ScratchPlan scratch_;
  ScratchPlan::Slot buffer_;
};

class Forward final : public ElementwiseTail {
 public:
  Forward(const Machine& machine, const Program& program, const TailForward& op)
      : ElementwiseTail(machine, program, op.tail), op_(op) {}

  void run(const Frame& frame, const Batch& batch) override {
    const Unit unit = values_.load(frame);
    for_each_run(frame, batch, [&](int64_t /*task*/, int64_t pixel, Extent run, float* buffer) {
      const Area output = area(frame, op_.output, pixel);
      const Area held{{buffer, channels_}};
      machine_.pointwise.activate(area(frame, op_.input, pixel), tail_.dropout ? held : output, run,
                                  unit);
      if (!tail_.dropout) return;
      drop(batch, pixel, run, buffer);
      machine_.pointwise.convert(held, output, run);
    });
  }

 private:
  const TailForward& op_;
};

class Backward final : public ElementwiseTail {
 public:
  Backward(const Machine& machine, const Program& program, const TailBackward& op)
      : ElementwiseTail(machine, program, op.tail),
        op_(op),
        sums_(machine, op, task_count(program.batch), scratch_) {}

  void run(const Frame& frame, const Batch& batch) override {
    const Unit unit = values_.load(frame);
    sums_.clear(frame, task_count(batch.size()));
    for_each_run(frame, batch, [&](int64_t task, int64_t pixel, Extent run, float* buffer) {
      UnitGradient maps{.gradient = area(frame, op_.output_gradient, pixel),
                        .saved = area(frame, op_.saved, pixel),
                        .saved_is_input = tail_.saved == Saved::input,
                        .result = area(frame, op_.input_gradient, pixel)};
      if (tail_.dropout) {
        const Area held{{buffer, channels_}};
        machine_.pointwise.convert(maps.gradient, held, run);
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
  UnitSums sums_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program, const TailForward& op) {
  if (!op.tail.elementwise()) return make_window_tail(machine, program, op);
  return std::make_unique<Forward>(machine, program, op);
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const TailBackward& op) {
  if (!op.tail.elementwise()) return make_window_tail(machine, program, op);
  return std::make_unique<Backward>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
