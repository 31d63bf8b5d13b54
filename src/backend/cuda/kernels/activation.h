#pragma once

#include "backend/arithmetic.h"
#include "backend/cuda/kernels/numbers.h"

// Bias and activation, both ways, for a few neighbouring channels. The tail kernels and the
// convolutions' epilogues share them.
namespace rectifier::backend::cuda {

/// A rectifier is y where y > 0 and slope * y elsewhere: the identity, ReLU, leaky ReLU or PReLU.
enum class Curve : uint8_t { rectifier, tanh, sigmoid };

struct ActivationSpec {
  const float* bias = nullptr;
  const float* slopes = nullptr;  ///< PReLU's
  float slope = 1;                ///< any other rectifier's
  Curve curve = Curve::rectifier;
  bool shared = false;
  bool invertible = false;  ///< PReLU whose backward pass reads its output

  ActivationSpec() = default;
  ActivationSpec(const Tail& tail, const Frame& frame)
      : bias(frame.at<float>(tail.bias)),
        slopes(frame.at<float>(tail.slopes)),
        curve(curve_of(tail)),
        shared(tail.activation.shared),
        invertible(slopes != nullptr && tail.saved == Saved::output) {
    if (tail.activation.kind == model::ActivationKind::relu) slope = 0;
    if (tail.activation.kind == model::ActivationKind::leaky_relu) slope = tail.activation.slope;
  }

  /// For a kernel that adds the bias itself.
  RECTIFIER_INLINE ActivationSpec unbiased() const {
    ActivationSpec spec = *this;
    spec.bias = nullptr;
    return spec;
  }

  static Curve curve_of(const Tail& tail) {
    if (tail.activation.kind == model::ActivationKind::tanh) return Curve::tanh;
    if (tail.activation.kind == model::ActivationKind::sigmoid) return Curve::sigmoid;
    return Curve::rectifier;
  }
};

/// True for the identity, ReLU and leaky ReLU.
inline bool has_fixed_slope(const Tail& tail) {
  return ActivationSpec::curve_of(tail) == Curve::rectifier && tail.slopes == no_tensor;
}

/// One thread's share of two sums for each channel: of some terms, which make a bias's gradient or
/// a mean, and of each term times a weight, which make a slope's or scale's gradient or a variance.
template <int N>
struct Sums {
  Floats<N> plain = all<N>(0);
  Floats<N> weighted = all<N>(0);

  RECTIFIER_INLINE void add(const Floats<N>& terms, const Floats<N>& weights) {
    plain = plain + terms;
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) weighted[i] += terms[i] * weights[i];
  }
};

/// What a kernel is compiled for. Fewer kinds take fewer registers and instructions.
enum class Curves : uint8_t { fixed_slope, rectifiers, any };

/// The parameters of N channels from `first` on. Those outside [begin, end) have no bias, so that a
/// rectifier maps their zeros to zeros.
template <class T, int N, Curves curves = Curves::any>
class Activation {
 public:
  RECTIFIER_INLINE Activation(const ActivationSpec& spec, int first, int begin, int end)
      : curve_(spec.curve) {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) {
      const bool inside = first + i >= begin && first + i < end;
      bias_[i] = inside && spec.bias != nullptr ? spec.bias[first + i] : 0;
      slope_[i] = spec.slope;
      if (curves == Curves::fixed_slope || spec.slopes == nullptr || !inside) continue;
      slope_[i] = spec.slopes[spec.shared ? 0 : first + i];
      if (spec.invertible) slope_[i] = invertible_slope(slope_[i]);
      marks_ = marks_ || (spec.invertible && slope_[i] < 0);
    }
  }

  RECTIFIER_INLINE Activation(const ActivationSpec& spec, int first)
      : Activation(spec, first, first, first + N) {}

  /// Calls `work` in one of two branches, by whether a slope is negative. The compiler can then
  /// leave that question out of the loops in it.
  template <class Work>
  RECTIFIER_INLINE void specialised(const Work& work) const {
    Activation known = *this;
#ifdef __CUDA_ARCH__
    const bool marks = __any_sync(__activemask(), marks_);  // so that a warp takes one branch
#else
    const bool marks = marks_;
#endif
    if (marks) {
      known.marks_ = true;
      work(known);
    } else {
      known.marks_ = false;
      work(known);
    }
  }

  RECTIFIER_INLINE Floats<N> forward(const Floats<N>& product) const {
    Floats<N> out;
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) out[i] = product[i] + bias_[i];
    if (smooth()) {
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) out[i] = smooth_value(out[i]);
    } else if (marks_) {
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) out[i] = marked(out[i], slope_[i]);
    } else {
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) out[i] = out[i] <= 0 ? out[i] * slope_[i] : out[i];
    }
    return out;
  }

  /// The gradient of the product, from that of the output. `sums` is in units of the output until
  /// it has been through rescale().
  RECTIFIER_INLINE Floats<N> backward_from_output(const Floats<N>& out, Floats<N> gradient,
                                                  Sums<N>& sums) const {
    if (smooth()) {
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) gradient[i] *= smooth_derivative(out[i]);
    } else if (marks_) {
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) {
        const bool is_marked = (slope_[i] < 0) & ((same_bits<uint32_t>(out[i]) & last_bit) != 0);
        bend(i, is_marked | (out[i] <= 0), out[i], gradient[i], sums.weighted[i]);
      }
    } else {
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) bend(i, out[i] <= 0, out[i], gradient[i], sums.weighted[i]);
    }
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) sums.plain[i] += gradient[i];
    return gradient;
  }

  RECTIFIER_INLINE void rescale(Sums<N>& sums) const {
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) sums.weighted[i] /= slope_[i];
  }

  /// The gradient of the product in the middle M channels, from that of their output.
  template <int M>
  RECTIFIER_INLINE Floats<M> backward_from_input(const Floats<N>& product, Floats<M> gradient,
                                                 Sums<M>& sums) const {
    RECTIFIER_UNROLL
    for (int i = 0; i < M; ++i) {
      const int channel = i + (N - M) / 2;
      const float y = product[channel] + bias_[channel];
      if (smooth()) {
        gradient[i] *= smooth_derivative(smooth_value(y));
      } else {
        bend(channel, y <= 0, y, gradient[i], sums.weighted[i]);
      }
      sums.plain[i] += gradient[i];
    }
    return gradient;
  }

 private:
  static constexpr uint32_t last_bit = std::is_same_v<T, Bf16> ? last_bit_bf16 : last_bit_f32;

  RECTIFIER_INLINE bool smooth() const {
    return curves == Curves::any && curve_ != Curve::rectifier;
  }
  RECTIFIER_INLINE float smooth_value(float y) const {
    return curve_ == Curve::tanh ? tanhf(y) : 1 / (1 + expf(-y));
  }
  RECTIFIER_INLINE float smooth_derivative(float out) const {
    return curve_ == Curve::tanh ? 1 - out * out : out * (1 - out);
  }

  /// A rectifier's backward pass.
  RECTIFIER_INLINE void bend(int channel, bool negative, float value, float& gradient,
                             float& slope_sum) const {
    if (curves != Curves::fixed_slope)
      slope_sum = negative ? slope_sum + value * gradient : slope_sum;
    gradient = negative ? gradient * slope_[channel] : gradient;
  }

  RECTIFIER_INLINE static float marked(float y, float slope) {
    const float out = y <= 0 ? y * slope : y;
    const auto with_mark =
        same_bits<float>(mark_branch(same_bits<uint32_t>(out), y <= 0, last_bit));
    return (slope < 0) & (fabsf(out) < INFINITY) ? with_mark : out;
  }

  Floats<N> bias_;
  Floats<N> slope_;
  Curve curve_;
  bool marks_ = false;
};

}  // namespace rectifier::backend::cuda
