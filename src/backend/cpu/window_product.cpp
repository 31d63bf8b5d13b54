#include "backend/cpu/window_product.h"

#include <algorithm>
#include <vector>

#include "backend/cpu/dense.h"

namespace rectifier::backend::cpu {
namespace {

constexpr int least_units = 256;

class WindowProduct final : public Kernel {
 public:
  WindowProduct(const Machine& machine, const Machine& bytes, WeightForms& forms,
                const Program& program, const ProductPass& op)
      : machine_(machine),
        program_(program),
        op_(op),
        inputs_(op.product.input.channels),
        outputs_(op.product.output.channels),
        of_means_(machine, forms, program, op),
        of_differences_(bytes, forms, program, op),
        ones_(std::max(inputs_, outputs_), 1) {
    scratch_.add(floats(std::max(of_means_.scratch_bytes(), of_differences_.scratch_bytes())));
    differences_ = scratch_.add(floats(program.bytes(op.input)));
    means_ = scratch_.add(inputs_, program.batch);
    mean_results_ = scratch_.add(outputs_, program.batch);
    drifts_ = scratch_.add(outputs_, machine.threads());
  }

  std::string name() const override { return "int16 means and int8 differences"; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    const int pictures = find_pictures(batch.samples);
    const Rows input = rows_of(program_, frame, op_.input, inputs_);
    const Rows output = rows_of(program_, frame, op_.output, outputs_);
    const Rows differences(differences_.in(frame.scratch), input.type, inputs_);
    machine_.pool.parallel_for(pictures, [&](int64_t picture, int /*worker*/) {
      recentre(input, picture, means_.in(frame.scratch, picture), nullptr, differences);
    });
    of_means_.run(frame, batch, {means_.in(frame.scratch), means_.stride},
                  {mean_results_.in(frame.scratch), mean_results_.stride}, pictures);
    of_differences_.run(frame, batch, differences, output, batch.size());
    machine_.pool.parallel_for(pictures, [&](int64_t picture, int worker) {
      recentre(output, picture, drifts_.in(frame.scratch, worker),
               mean_results_.in(frame.scratch, picture), output);
    });
  }

 private:
  static int64_t floats(size_t bytes) {
    return static_cast<int64_t>(divide_up(bytes, sizeof(float)));
  }

  int find_pictures(std::span<const Sample> windows) {
    starts_.clear();
    for (int64_t window = 0; window < std::ssize(windows); ++window) {
      if (window == 0 || windows[window].draw != windows[window - 1].draw)
        starts_.push_back(window);
    }
    starts_.push_back(std::ssize(windows));
    return static_cast<int>(starts_.size()) - 1;
  }

  /// Finds the `mean` of a picture's rows, and writes them shifted to the mean `wanted`, or else to
  /// 0.
  void recentre(Rows rows, int64_t picture, float* mean, const float* wanted, Rows result) const {
    const int64_t first = starts_[picture];
    NormRun run{.maps = rows.at(first),
                .pixels = starts_[picture + 1] - first,
                .channels = static_cast<int>(rows.stride)};
    std::fill_n(mean, run.channels, 0.0F);
    machine_.norms.add_sums(run, mean, nullptr);
    const float share = 1 / static_cast<float>(run.pixels);
    for (int c = 0; c < run.channels; ++c) mean[c] *= share;
    run.centres = mean;
    machine_.norms.combine(run, {.slopes = ones_.data(), .offsets = wanted}, result.at(first));
  }

  const Machine& machine_;
  const Program& program_;
  ProductPass op_;
  int inputs_;
  int outputs_;
  KeepingForward of_means_;
  KeepingForward of_differences_;
  std::vector<float> ones_;
  std::vector<int64_t> starts_;  ///< of each picture's windows, and their end
  ScratchPlan scratch_;          ///< the two products' own comes first
  ScratchPlan::Slot differences_, means_, mean_results_, drifts_;
};

}  // namespace

bool suits_differences(const Program& program, const ProductPass& op) {
  const auto multiplies = [](const Operation& one) {
    return std::holds_alternative<ProductForward>(one);
  };
  return std::holds_alternative<CutWindows>(program.operations.front()) &&
         std::ranges::count_if(program.operations, multiplies) > 1 &&
         std::min(op.product.input.channels, op.product.output.channels) >= least_units;
}

KernelPointer make_window_product(const Machine& machine, const Machine& bytes, WeightForms& forms,
                                  const Program& program, const ProductPass& op) {
  return std::make_unique<WindowProduct>(machine, bytes, forms, program, op);
}

}  // namespace rectifier::backend::cpu
