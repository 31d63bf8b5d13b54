// Batch normalisation by itself. Its forward pass is usually part of the next tail's kernel.
#include "backend/cpu/norm.h"

#include <algorithm>
#include <vector>

#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {
namespace {

// Groups go in waves of about this many bytes, so that a second pass finds them in the cache.
constexpr int64_t wave_bytes = 2 << 20;
// Sums in f32 run over at most this many pixels, and are then added up in f64.
constexpr int64_t longest_slice = 4096;

/// Cuts each group's pixels into slices, which are the tasks, and keeps two sums for each.
class NormKernel : public Kernel {
 public:
  std::string name() const override { return "fused pass"; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

 protected:
  NormKernel(const Machine& machine, const Program& program, const Norm& norm, TensorId input)
      : machine_(machine),
        program_(program),
        norm_(norm),
        input_(input),
        channels_(norm.shape.channels),
        group_(norm.group > 0 ? std::min(norm.group, program.batch) : program.batch),
        wave_(static_cast<int>(std::clamp<int64_t>(
            wave_bytes / (group_ * norm.shape.elements() * size_of(program.type(input))), 1,
            norm.groups(program.batch)))),
        slices_(std::max<int64_t>(divide_up(group_ * norm.shape.pixels(), longest_slice),
                                  divide_up(machine.wanted_tasks(), wave_))),
        sums_(scratch_.add(int64_t{2} * channels_, wave_ * slices_)),
        centres_(static_cast<size_t>(wave_) * channels_) {}

  /// The groups [first, end) of a batch.
  struct Wave {
    const Frame& frame;
    int images;
    int first;
    int end;
  };

  template <class Visit>
  void for_each_wave(const Frame& frame, const Batch& batch, const Visit& visit) const {
    const int groups = norm_.groups(batch.size());
    for (int first = 0; first < groups; first += wave_) {
      visit(Wave{frame, batch.size(), first, std::min(first + wave_, groups)});
    }
  }

  int images_in(const Wave& wave, int group) const {
    return std::min(group_, wave.images - group * group_);
  }
  int64_t first_pixel(int group) const { return group * group_ * norm_.shape.pixels(); }
  Rows pixels_of(const Frame& frame, TensorId tensor, int64_t pixel) const {
    return rows_of(program_, frame, tensor, channels_).at(pixel);
  }
  /// A group's row of an array that has one for each group of a wave.
  float* row(std::vector<float>& values, int group) const {
    return &values[static_cast<size_t>(group % wave_) * channels_];
  }

  /// Calls `visit(task, group, first pixel, run)` for each slice.
  template <class Visit>
  void for_each_slice(const Wave& wave, TensorId gradients, const Visit& visit) {
    machine_.pool.parallel_for((wave.end - wave.first) * slices_, [&](int64_t task,
                                                                      int /*worker*/) {
      const int group = wave.first + static_cast<int>(task / slices_);
      const int64_t pixels = images_in(wave, group) * norm_.shape.pixels();
      const int64_t begin = pixels * (task % slices_) / slices_;
      const int64_t pixel = first_pixel(group) + begin;
      visit(task, group, pixel,
            NormRun{pixels_of(wave.frame, input_, pixel), pixels_of(wave.frame, gradients, pixel),
                    pixels * (task % slices_ + 1) / slices_ - begin, channels_,
                    row(centres_, group)});
    });
  }

  /// Calls `visit(group, channel, sum, sum of products)`; see NormRoutines::add_sums.
  template <class Visit>
  void sum_groups(const Wave& wave, TensorId gradients, const Visit& visit) {
    for_each_slice(wave, gradients,
                   [&](int64_t task, int /*group*/, int64_t /*pixel*/, const NormRun& run) {
                     float* sums = sums_.in(wave.frame.scratch, task);
                     std::fill_n(sums, 2 * channels_, 0.0F);
                     machine_.norms.add_sums(run, sums, sums + channels_);
                   });
    for (int group = wave.first; group < wave.end; ++group) {
      totals_.assign(size_t{2} * channels_, 0);
      for (int64_t slice = 0; slice < slices_; ++slice) {
        const float* sums = sums_.in(wave.frame.scratch, (group - wave.first) * slices_ + slice);
        for (int i = 0; i < 2 * channels_; ++i) totals_[i] += sums[i];
      }
      for (int c = 0; c < channels_; ++c) visit(group, c, totals_[c], totals_[channels_ + c]);
    }
  }

  void centre_on_means(const Wave& wave) {
    for (int group = wave.first; group < wave.end; ++group) {
      float* centres = row(centres_, group);
      for (int c = 0; c < channels_; ++c)
        centres[c] = moments_of(norm_, wave.frame, group, c).first;
    }
  }

  const Machine& machine_;
  const Program& program_;
  const Norm& norm_;
  TensorId input_;
  int channels_;
  int group_;  ///< images
  int wave_;   ///< groups
  int64_t slices_;
  ScratchPlan scratch_;
  ScratchPlan::Slot sums_;
  std::vector<float> centres_;
  std::vector<double> totals_;
};

class MomentsKernel final : public NormKernel {
 public:
  MomentsKernel(const Machine& machine, const Program& program, const Moments& op)
      : NormKernel(machine, program, op.norm, op.input), op_(op) {}

  void run(const Frame& frame, const Batch& batch) override {
    auto* moments = frame.at<float>(norm_.moments);
    auto* means = frame.at<float>(op_.mean);
    auto* variances = frame.at<float>(op_.variance);
    std::fill_n(means, channels_, 0.0F);
    std::fill_n(variances, channels_, 0.0F);
    for_each_wave(frame, batch, [&](const Wave& wave) {
      for (int group = wave.first; group < wave.end; ++group) guess_means(wave, group);
      sum_groups(wave, no_tensor, [&](int group, int c, double sum, double squares) {
        const double images = images_in(wave, group);
        const double count = images * static_cast<double>(norm_.shape.pixels());
        const double mean = row(centres_, group)[c] + sum / count;
        const double spread = std::max(squares - sum * sum / count, 0.0);
        float* own = moments + int64_t{2} * group * channels_ + c;
        own[0] = static_cast<float>(mean);
        own[channels_] = static_cast<float>(1 / std::sqrt(spread / count + norm_.epsilon));
        const double share = images / batch.whole_size;
        means[c] += static_cast<float>(share * mean);
        variances[c] += static_cast<float>(share * spread / std::max(count - 1, 1.0));
      });
    });
  }

 private:
  /// Squares taken about a typical value do not cancel when the mean is far larger than the spread.
  void guess_means(const Wave& wave, int group) {
    const Shape& shape = norm_.shape;
    const int64_t middle =
        first_pixel(group) + int64_t{shape.height / 2} * shape.width + shape.width / 2;
    machine_.pointwise.convert({pixels_of(wave.frame, input_, middle)}, {{row(centres_, group), 0}},
                               {1, 1, channels_});
  }

  const Moments& op_;
};

class Forward final : public NormKernel {
 public:
  Forward(const Machine& machine, const Program& program, const NormForward& op)
      : NormKernel(machine, program, op.norm, op.input), op_(op), slopes_(centres_.size()) {}

  void run(const Frame& frame, const Batch& batch) override {
    const auto* scale = frame.at<const float>(norm_.scale);
    for_each_wave(frame, batch, [&](const Wave& wave) {
      centre_on_means(wave);
      for (int group = wave.first; group < wave.end; ++group) {
        for (int c = 0; c < channels_; ++c) {
          row(slopes_, group)[c] = scale[c] * moments_of(norm_, frame, group, c).second;
        }
      }
      for_each_slice(wave, no_tensor,
                     [&](int64_t /*task*/, int group, int64_t pixel, const NormRun& run) {
                       machine_.norms.combine(run, {.slopes = row(slopes_, group)},
                                              pixels_of(frame, op_.output, pixel));
                     });
    });
  }

 private:
  const NormForward& op_;
  std::vector<float> slopes_;
};

class Backward final : public NormKernel {
 public:
  Backward(const Machine& machine, const Program& program, const NormBackward& op)
      : NormKernel(machine, program, op.norm, op.input),
        op_(op),
        own_(centres_.size()),
        slopes_(centres_.size()),
        offsets_(centres_.size()) {}

  void run(const Frame& frame, const Batch& batch) override {
    const auto* scale = frame.at<const float>(norm_.scale);
    auto* scale_gradient = frame.at<float>(op_.scale_gradient);
    if (scale_gradient != nullptr) std::fill_n(scale_gradient, channels_, 0.0F);
    for_each_wave(frame, batch, [&](const Wave& wave) {
      centre_on_means(wave);
      sum_groups(wave, op_.output_gradient, [&](int group, int c, double sum, double products) {
        const double inverse = moments_of(norm_, frame, group, c).second;
        if (scale_gradient != nullptr) scale_gradient[c] += static_cast<float>(products * inverse);
        const double own = scale[c] * inverse;
        row(own_, group)[c] = static_cast<float>(own);
        if (norm_.group == 0) return;
        const auto count = static_cast<double>(images_in(wave, group) * norm_.shape.pixels());
        row(slopes_, group)[c] = static_cast<float>(-own * products * inverse * inverse / count);
        row(offsets_, group)[c] = static_cast<float>(-own * sum / count);
      });
      if (op_.input_gradient == no_tensor) return;
      for_each_slice(wave, op_.output_gradient,
                     [&](int64_t /*task*/, int group, int64_t pixel, const NormRun& run) {
                       machine_.norms.combine(
                           run, {row(own_, group), row(slopes_, group), row(offsets_, group)},
                           pixels_of(frame, op_.input_gradient, pixel));
                     });
    });
  }

 private:
  const NormBackward& op_;
  std::vector<float> own_;
  std::vector<float> slopes_;
  std::vector<float> offsets_;
};

}  // namespace

KernelPointer make_kernel(const Machine& machine, const Program& program, const Moments& op) {
  return std::make_unique<MomentsKernel>(machine, program, op);
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const NormForward& op) {
  return std::make_unique<Forward>(machine, program, op);
}

KernelPointer make_kernel(const Machine& machine, const Program& program, const NormBackward& op) {
  return std::make_unique<Backward>(machine, program, op);
}

}  // namespace rectifier::backend::cpu
