#include "backend/cpu/unit.h"

#include <algorithm>
#include <numeric>

#include "backend/arithmetic.h"
#include "backend/cpu/norm.h"

namespace rectifier::backend::cpu {

using model::ActivationKind;

UnitValues::UnitValues(const Machine& machine, const Tail& tail)
    : tail_(tail),
      mark_(machine.activation_type == ElementType::bf16 ? last_bit_bf16 : last_bit_f32),
      bias_(tail.input.channels + machine.products.lanes),
      slopes_(bias_.size(), tail.activation.kind == ActivationKind::relu ? 0
                            : tail.activation.kind == ActivationKind::leaky_relu
                                ? tail.activation.slope
                                : 1),
      ones_(bias_.size(), 1) {}

Unit UnitValues::load(const Frame& frame) {
  const int channels = tail_.input.channels;
  if (const auto* bias = frame.at<const float>(tail_.bias))
    std::copy_n(bias, channels, bias_.begin());
  const auto* slopes = frame.at<const float>(tail_.slopes);
  const bool invertible = slopes != nullptr && tail_.saved == Saved::output;
  for (int c = 0; slopes != nullptr && c < channels; ++c) {
    const float slope = slopes[tail_.activation.shared ? 0 : c];
    slopes_[c] = invertible ? invertible_slope(slope) : slope;
  }
  return {tail_.activation.kind, ones_.data(), bias_.data(), slopes_.data(),
          invertible ? mark_ : 0};
}

NormedUnitValues::NormedUnitValues(const Machine& machine, const Tail& tail,
                                   const NormForward* norm, int most_images)
    : values_(machine, tail),
      norm_(norm),
      group_(norm != nullptr && norm->norm.group > 0 ? norm->norm.group : most_images),
      stride_(tail.input.channels + machine.products.lanes),
      scales_(norm == nullptr ? 0 : norm->norm.groups(most_images) * stride_),
      bias_(scales_.size()) {}

void NormedUnitValues::load(const Frame& frame, int images) {
  plain_ = values_.load(frame);
  if (norm_ == nullptr) return;
  const Norm& norm = norm_->norm;
  const auto* scale = frame.at<const float>(norm.scale);
  for (int group = 0; group < norm.groups(images); ++group) {
    for (int c = 0; c < norm.shape.channels; ++c) {
      const auto [mean, inverse] = moments_of(norm, frame, group, c);
      scales_[group * stride_ + c] = scale[c] * inverse;
      bias_[group * stride_ + c] = plain_.bias[c] - mean * scale[c] * inverse;
    }
  }
}

Unit NormedUnitValues::of(int64_t image) const {
  if (norm_ == nullptr) return plain_;
  const int64_t start = image / group_ * stride_;
  return {plain_.kind, &scales_[start], &bias_[start], plain_.slopes, plain_.mark};
}

UnitSums::UnitSums(const Machine& machine, const TailBackward& op, int64_t most_tasks,
                   ScratchPlan& scratch)
    : op_(op),
      half_(op.tail.input.channels + machine.products.lanes),
      shares_(scratch.add(2 * half_, most_tasks)) {}

void UnitSums::attach(UnitGradient& maps, const Frame& frame, int64_t task, int channel) const {
  maps.bias_sums = shares_.in(frame.scratch, task) + channel;
  maps.slope_sums = maps.bias_sums + half_;
}

void UnitSums::clear(const Frame& frame, int64_t tasks) const {
  std::fill_n(shares_.in(frame.scratch), tasks * shares_.stride, 0.0F);
}

void UnitSums::finish(const Frame& frame, int64_t tasks) const {
  float* total = shares_.in(frame.scratch);
  for (int64_t task = 1; task < tasks; ++task) {
    const float* share = shares_.in(frame.scratch, task);
    for (int64_t i = 0; i < 2 * half_; ++i) total[i] += share[i];
  }
  const int channels = op_.tail.input.channels;
  if (auto* bias = frame.at<float>(op_.bias_gradient)) std::copy_n(total, channels, bias);
  auto* slopes = frame.at<float>(op_.slope_gradient);
  if (slopes == nullptr) return;
  if (op_.tail.activation.shared) {
    *slopes = static_cast<float>(std::accumulate(total + half_, total + half_ + channels, 0.0));
  } else {
    std::copy_n(total + half_, channels, slopes);
  }
}

}  // namespace rectifier::backend::cpu
