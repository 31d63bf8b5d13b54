#include "backend/cpu/pixel_gradient.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "backend/cpu/gradient_shares.h"
#include "backend/cpu/panels.h"

namespace rectifier::backend::cpu {
namespace {

// A patch of the gradient stays in L2, and is large enough to pay for packing its operands.
constexpr int patch_filters = 6 * left_panel_rows;
constexpr int patch_columns = 384;

/// A task sums one patch over one share of the pixels, packing a block of them at a time.
class PixelGradient final : public Kernel {
 public:
  PixelGradient(const Machine& machine, const Program& program, const ProductPass& op)
      : machine_(machine),
        program_(program),
        op_(op),
        channels_(op.product.input.channels, machine.products.slab, machine.products.lanes),
        slabs_(channels_.count * op.product.kernel * op.product.kernel,
               patch_columns / channels_.size),
        filters_(op.product.output.channels, patch_filters, left_panel_rows),
        shares_(static_cast<int>(
            std::clamp<int64_t>(program.batch * op.product.output.pixels() / (8 * usual_depth), 1,
                                divide_up(machine.wanted_tasks(), slabs_.count * filters_.count)))),
        gradient_panels_(Panels::of_columns(machine.products, left_panel_rows, usual_depth)),
        input_panel_(Panels::of_columns(machine.products, channels_.size, usual_depth)),
        gradients_(scratch_.add(gradient_panels_.floats() * (filters_.size / left_panel_rows),
                                machine.threads())),
        inputs_(scratch_.add(input_panel_.floats(), machine.threads())),
        gathered_(scratch_.add(int64_t{usual_depth} * channels_.size, machine.threads())),
        patch_(
            scratch_.add(int64_t{slabs_.size} * filters_.size * channels_.size, machine.threads())),
        sums_(op, shares_, scratch_) {}

  std::string name() const override {
    return fmt::format("sum over the pixels, {}", machine_.arithmetic());
  }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    const int64_t pixels = batch.size() * op_.product.output.pixels();
    const int64_t each = round_up<int64_t>(divide_up<int64_t>(pixels, shares_), usual_depth);
    const int64_t shares = divide_up(pixels, each);
    const int64_t patches = int64_t{slabs_.count} * filters_.count;
    machine_.pool.parallel_for(shares * patches, [&](int64_t index, int worker) {
      const int64_t share = index / patches;
      const Task task{frame, worker, index % filters_.count, index % patches / filters_.count};
      const int64_t end = std::min(pixels, (share + 1) * each);
      for (int64_t pixel = share * each; pixel < end; pixel += usual_depth) {
        add_block(task, pixel, static_cast<int>(std::min<int64_t>(usual_depth, end - pixel)),
                  pixel > share * each);
      }
      store_patch(task, sums_.of(frame, share));
    });
    sums_.add_up(machine_, frame, shares);
  }

 private:
  struct Task {
    const Frame& frame;
    int worker;
    int64_t range;  ///< of the filters
    int64_t span;   ///< of the slabs
  };

  /// [filter][channel] for the task's slab number `index`.
  float* patch(const Task& task, int64_t index) const {
    return patch_.in(task.frame.scratch, task.worker) + index * filters_.size * channels_.size;
  }

  void add_block(const Task& task, int64_t pixel, int depth, bool accumulate) const {
    const ProductRoutines& products = machine_.products;
    const int filters = filters_.length(task.range);
    const Rows gradient = rows_of(program_, task.frame, op_.output, filters_.total)
                              .at(pixel, filters_.begin(task.range));
    const auto left = [&](int first) {
      return gradient_panels_.at(gradients_.in(task.frame.scratch, task.worker),
                                 first / left_panel_rows);
    };
    for (int first = 0; first < filters; first += left_panel_rows) {
      products.pack_columns(gradient.at(0, first), std::min(left_panel_rows, filters - first),
                            depth, left(first));
    }
    Prefetcher prefetcher;
    prefetcher.add(gradient.at(depth), usual_depth, filters);
    prefetcher.spread_over(products.total_steps(filters, depth) * slabs_.length(task.span));
    const Panel right = input_panel_.at(inputs_.in(task.frame.scratch, task.worker), 0);
    for (int index = 0; index < slabs_.length(task.span); ++index) {
      const int slab = slabs_.begin(task.span) + index;
      const int channels = channels_.length(slab % channels_.count);
      products.pack_columns(gather(task, slab, pixel, depth), channels, depth, right);
      for (int first = 0; first < filters; first += left_panel_rows) {
        products.multiply(left(first), std::min(left_panel_rows, filters - first), right, channels,
                          depth, patch(task, index) + first * channels_.size, channels_.size,
                          accumulate, prefetcher);
      }
    }
  }

  /// Copies what one tap sees of a slab of channels from each of `depth` pixels.
  Rows gather(const Task& task, int slab, int64_t pixel, int depth) const {
    const auto& [kind, in, out, kernel, stride, pad, groups] = op_.product;
    const int tap = slab / channels_.count;
    const Rows maps = rows_of(program_, task.frame, op_.input, in.channels)
                          .at(0, channels_.begin(slab % channels_.count));
    const Rows gathered(gathered_.in(task.frame.scratch, task.worker), maps.type, channels_.size);
    const int channels = channels_.length(slab % channels_.count);
    for (int done = 0; done < depth;) {
      const int64_t row = (pixel + done) / out.width;
      const int64_t y = row % out.height * stride + tap / kernel - pad;
      const int64_t first = (row / out.height * in.height + y) * in.width;
      for (int64_t column = (pixel + done) % out.width; column < out.width && done < depth;
           ++column, ++done) {
        const int64_t x = column * stride + tap % kernel - pad;
        if (y < 0 || y >= in.height || x < 0 || x >= in.width) {
          std::memset(gathered.at(done).data, 0, channels * maps.element_bytes());
        } else {
          std::memcpy(gathered.at(done).data, maps.at(first + x).data,
                      channels * maps.element_bytes());
        }
      }
    }
    return gathered;
  }

  void store_patch(const Task& task, float* sum) const {
    const int64_t fan_in = op_.product.fan_in();
    for (int index = 0; index < slabs_.length(task.span); ++index) {
      const int slab = slabs_.begin(task.span) + index;
      const int part = slab % channels_.count;
      const Rows target = Rows(sum, fan_in)
                              .at(filters_.begin(task.range),
                                  slab / channels_.count * channels_.total + channels_.begin(part));
      machine_.pointwise.convert({{patch(task, index), channels_.size}}, {target},
                                 {1, filters_.length(task.range), channels_.length(part)});
    }
  }

  const Machine& machine_;
  const Program& program_;
  ProductPass op_;
  Parts channels_;  ///< in slabs
  Parts slabs_;     ///< those of all taps, in spans
  Parts filters_;   ///< in ranges
  int shares_;
  Panels gradient_panels_;
  Panels input_panel_;
  ScratchPlan scratch_;
  ScratchPlan::Slot gradients_, inputs_, gathered_, patch_;
  GradientShares sums_;
};

}  // namespace

KernelPointer make_pixel_gradient(const Machine& machine, const Program& program,
                                  const ProductPass& op) {
  return std::make_unique<PixelGradient>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
