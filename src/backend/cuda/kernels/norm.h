#pragma once

#include <optional>
#include <span>

#include "backend/cuda/kernels/walk.h"

// Batch normalisation, both ways, for a few neighbouring channels of one group. Its own kernels,
// the tails' and the convolutions' epilogues share this.
namespace rectifier::backend::cuda {

/// A norm with its addresses, and the bias of the tail that follows. Either may be absent.
struct NormSpec {
  const float* bias = nullptr;
  const float* scale = nullptr;
  const float* moments = nullptr;
  const float* running_mean = nullptr;
  const float* running_variance = nullptr;
  float epsilon = 0;
  int channels = 0;

  NormSpec() = default;
  NormSpec(const Norm& norm, TensorId tail_bias, const Frame& frame)
      : bias(frame.at<float>(tail_bias)),
        scale(frame.at<float>(norm.scale)),
        moments(frame.at<float>(norm.moments)),
        running_mean(frame.at<float>(norm.running_mean)),
        running_variance(frame.at<float>(norm.running_variance)),
        epsilon(norm.epsilon),
        channels(norm.shape.channels) {}

  /// The start of one of the two rows that a group has in a table like Norm::moments.
  RECTIFIER_INLINE int64_t row(int group, int part) const {
    return int64_t{2 * group + part} * channels;
  }

  template <int N>
  RECTIFIER_INLINE Floats<N> mean(int group, int channel) const {
    if (moments == nullptr) return load_or<N>(running_mean, channel, 0);
    return load<N>(moments + row(group, 0) + channel);
  }

  template <int N>
  RECTIFIER_INLINE Floats<N> inverse_deviation(int group, int channel) const {
    if (moments != nullptr) return load<N>(moments + row(group, 1) + channel);
    if (running_variance == nullptr) return all<N>(1);
    Floats<N> values = load<N>(running_variance + channel);
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) values[i] = 1 / sqrtf(values[i] + epsilon);
    return values;
  }
};

/// (x - mean) * factor + bias. Both passes get the same bits from it, so the backward pass can tell
/// a rectifier's branch from x alone.
template <int N>
struct Normaliser {
  Floats<N> mean;
  Floats<N> factor;
  Floats<N> bias;

  RECTIFIER_INLINE Normaliser(const NormSpec& norm, int group, int channel)
      : mean(norm.mean<N>(group, channel)),
        factor(norm.inverse_deviation<N>(group, channel)),
        bias(load_or<N>(norm.bias, channel, 0)) {
    const Floats<N> scale = load_or<N>(norm.scale, channel, 1);
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) factor[i] *= scale[i];
  }

  RECTIFIER_INLINE Floats<N> operator()(Floats<N> values) const {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) values[i] = fmaf(values[i] - mean[i], factor[i], bias[i]);
    return values;
  }
};

/// The images that a forward kernel computes. Under a norm it writes zeros for those that a short
/// batch lacks, since other images' statistics could make them grow without bound.
RECTIFIER_INLINE int images_kept(const NormSpec& norm, const Walk& walk, const Step* step) {
  return norm.moments == nullptr ? walk.runs.images : step->images;
}

/// Where a tail's gradient finds the branch that its rectifier took.
enum class Branches : uint8_t {
  recomputed,  ///< from the norm's input, which has to be read anyway
  saved        ///< from the tail's output; only then can there be a second gradient
};

struct GateSpec {
  NormSpec norm;
  float slope = 1;
  SideMaps maps;  ///< the norm's input, the tail's output, and the second gradient
};

/// Takes a gradient back through a bias and a rectifier of fixed slope to the norm's output.
template <class T, int N, Branches branches>
struct Gate {
  using Sides = SideVectors<T, N, branches == Branches::saved ? 3 : 1>;

  Normaliser<N> normaliser;
  float slope;

  RECTIFIER_INLINE Gate(const GateSpec& spec, int group, int channel)
      : normaliser(spec.norm, group, channel), slope(spec.slope) {}

  RECTIFIER_INLINE Floats<N> operator()(Floats<N> gradient, const Sides& sides) const {
    Floats<N> output;
    if constexpr (branches == Branches::saved) {
      output = sides.at[1].floats();
      gradient = gradient + sides.at[2].floats();
    } else {
      output = normaliser(sides.at[0].floats());
    }
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) gradient[i] *= output[i] <= 0 ? slope : 1;
    return gradient;
  }

  /// The norm's input less its mean.
  RECTIFIER_INLINE Floats<N> centred(const Sides& sides) const {
    return sides.at[0].floats() - normaliser.mean;
  }
};

/// A NormBackward, with the TailBackward before it if one job can take both. Its first pass sums
/// the gated gradient, plain and weighted by the centred input, and its second applies the sums.
struct NormGradient {
  NormBackward norm;
  std::optional<TailBackward> tail;
  Branches branches = Branches::recomputed;

  /// Of the first one or two of `operations`.
  static std::optional<NormGradient> of(const Program& program,
                                        std::span<const Operation> operations);

  size_t operation_count() const { return tail ? 2 : 1; }
  GateSpec gate(const Frame& frame) const;
  /// Where a first pass may leave the gated gradient: in its own tensor, or else in the result's.
  void* gated(const Frame& frame) const {
    void* own = frame.at(norm.output_gradient);
    return own != nullptr ? own : frame.at(norm.input_gradient);
  }
};

/// The jobs that follow a convolution which has left `rows` rows of PartialSums for each group at
/// the start of the scratch memory. Their scratch_bytes include those.
Job moments_from_sums(const Target& target, const Moments& operation, int rows);
/// The gated gradient must be in gated().
Job gradient_from_sums(const Target& target, const NormGradient& gradient, int rows);

Job job_for(const Target& target, const NormGradient& gradient);

/// The tail that one job takes together with the NormForward at the start of `operations`, or null.
const TailForward* tail_after_norm(const Program& program, std::span<const Operation> operations);

}  // namespace rectifier::backend::cuda
