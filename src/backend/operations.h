#pragma once

#include <array>
#include <cfloat>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/range.h"
#include "base/shape.h"
#include "model/layers.h"

// The operations that programs are made of. backend/reference defines what each computes.
// Maps are NHWC in the back end's activation type unless a comment says otherwise; parameters and
// their gradients are f32. A gradient is written, never added to.
namespace rectifier::backend {

using TensorId = int;
constexpr TensorId no_tensor = -1;

/// Turns the batch's samples into the first layer's input: crop or resample, add colour,
/// normalise, flip, and fold each `block` x `block` square of pixels into channels.
/// output[Y][X][(dy * block + dx) * 3 + c] is image[Y * block + dy - pad][X * block + dx - pad][c],
/// and 0 outside the image and in any further channels.
struct Augment {
  Shape image;
  Shape folded;
  int block = 1;
  int pad = 0;
  Shape mean_shape;  ///< 1 x 1 x 3, or the mean image's
  std::array<float, 3> scale{1, 1, 1};
  TensorId mean = no_tensor;  ///< f32
  TensorId output = no_tensor;
};

enum class ProductKind : uint8_t { convolution, local, dense };

/// The geometry of a layer's multiplications. Weights are laid out as
///   convolution  [out][kernel][kernel][in / groups]
///   local        [out height][out width][out][kernel][kernel][in]
///   dense        [out][in], with 1 x 1 maps
struct Product {
  ProductKind kind = ProductKind::convolution;
  Shape input;
  Shape output;
  int kernel = 1;
  int stride = 1;
  int pad = 0;
  int groups = 1;

  int64_t fan_in() const { return int64_t{kernel} * kernel * (input.channels / groups); }
  int64_t multiply_adds() const { return output.elements() * fan_in(); }
  int64_t weight_count() const {
    return (kind == ProductKind::local ? output.elements() : output.channels) * fan_in();
  }
};

/// No bias: that belongs to the tail. The network's last product has an f32 output.
struct ProductForward {
  Product product;
  TensorId input = no_tensor;
  TensorId weights = no_tensor;
  TensorId output = no_tensor;
};

struct InputGradient {
  Product product;
  TensorId output_gradient = no_tensor;
  TensorId weights = no_tensor;
  TensorId input_gradient = no_tensor;
};

struct WeightGradient {
  Product product;
  TensorId input = no_tensor;
  TensorId output_gradient = no_tensor;
  TensorId weight_gradient = no_tensor;
};

/// Zeroes each element with probability `rate` (see dropout_keeps) and scales the others.
struct DropoutMask {
  float rate = 0;
  float scale = 1;
  uint64_t seed = 0;
  uint32_t layer = 0;
  uint32_t first_group = 0;  ///< the groups of 8 elements that other ranks hold before these
};

/// Which map a tail's backward pass reads.
enum class Saved : uint8_t {
  nothing,  ///< inference, or a tail that is linear apart from max pooling
  input,    ///< the stages are computed again from it
  output    ///< only with bias, activation and max pooling; see backend/arithmetic.h
};

/// The cheap stages that follow a product, in this order, each optional: bias, addend, activation,
/// LRN, pooling, dropout. Only an elementwise tail has an addend or dropout. NaN passes through all
/// of them. Of equal maxima, the first in the window wins.
struct Tail {
  Shape input;
  Shape output;
  TensorId bias = no_tensor;
  model::Activation activation;
  TensorId slopes = no_tensor;  ///< PReLU only
  std::optional<model::Lrn> lrn;
  std::optional<model::Pool> pool;
  std::optional<DropoutMask> dropout;
  Saved saved = Saved::nothing;

  /// An elementwise tail may be given the same memory to read and to write, both ways.
  bool elementwise() const { return !lrn && !pool; }
  bool max_pools() const { return pool && pool->kind == model::PoolKind::max; }
};

struct TailForward {
  Tail tail;
  TensorId input = no_tensor;
  TensorId output = no_tensor;
  /// u8, for max pooling in training: row * pool size + column of each maximum in its window, which
  /// includes the padding.
  TensorId winners = no_tensor;
  /// A second map, added to the input; both have the same gradient. Never with Saved::input.
  TensorId addend = no_tensor;
};

struct TailBackward {
  Tail tail;
  TensorId saved = no_tensor;  ///< the map that tail.saved names
  TensorId winners = no_tensor;
  TensorId output_gradient = no_tensor;
  /// Absent where nothing needs it, as when the tail is only a bias.
  TensorId input_gradient = no_tensor;
  TensorId bias_gradient = no_tensor;
  TensorId slope_gradient = no_tensor;
  /// From a second reader of an elementwise tail's output; it is added to output_gradient first.
  TensorId other_gradient = no_tensor;
};

/// Batch normalisation without its bias, which belongs to the tail that follows:
///   output = (input - mean) / sqrt(variance + epsilon) * scale.
struct Norm {
  Shape shape;
  float epsilon = 0;
  /// Each run of this many images, and a shorter last one, has its own mean and (biased) variance.
  /// With 0 the running ones are used.
  int group = 0;
  TensorId scale = no_tensor;
  TensorId running_mean = no_tensor;  ///< only with group 0, like the next
  TensorId running_variance = no_tensor;
  /// Only with groups: f32 [group][mean, 1 / sqrt(variance + epsilon)][channel].
  TensorId moments = no_tensor;

  int groups(int images) const { return group == 0 ? 1 : divide_up(images, group); }
};

/// Writes norm.moments, and what the running statistics will move towards: the sums over the groups
/// of the mean and of the unbiased variance (0 for a single value), each weighted by the group's
/// images / Batch::whole_size.
struct Moments {
  Norm norm;
  TensorId input = no_tensor;
  TensorId mean = no_tensor;      ///< f32 [channel]
  TensorId variance = no_tensor;  ///< f32 [channel]
};

/// It may be given the same memory to read and to write.
struct NormForward {
  Norm norm;
  TensorId input = no_tensor;
  TensorId output = no_tensor;
};

/// With groups, the input gradient includes the paths through the mean and the variance. Either
/// result may be absent, and the input gradient may be given the output gradient's memory.
struct NormBackward {
  Norm norm;
  TensorId input = no_tensor;
  TensorId output_gradient = no_tensor;
  TensorId input_gradient = no_tensor;
  TensorId scale_gradient = no_tensor;
};

/// Spatial pyramid pooling (model::Spp). With no levels it only flattens the map into PyTorch's
/// order: channel, row, column.
struct Pyramid {
  Shape input;
  std::vector<int> levels;
  model::PoolKind kind = model::PoolKind::max;  ///< an average has the one level 1, and no winners

  int64_t outputs() const {
    int64_t bins = levels.empty() ? input.pixels() : 0;
    for (const int level : levels) bins += int64_t{level} * level;
    return bins * input.channels;
  }
};

struct PyramidForward {
  Pyramid pyramid;
  TensorId input = no_tensor;
  TensorId output = no_tensor;
  /// i32, in the output's order, for training with levels: row * width + column of each maximum.
  TensorId winners = no_tensor;
};

struct PyramidBackward {
  Pyramid pyramid;
  TensorId winners = no_tensor;
  TensorId output_gradient = no_tensor;
  TensorId input_gradient = no_tensor;
};

/// What Softmax adds up over the samples that have a label, as f64 in this order. The label's rank
/// counts the classes that score higher, and those before it that score the same; a loss that is
/// not finite makes the sample wrong.
struct Totals {
  double images = 0;
  double loss = 0;
  double top1_errors = 0;
  double top5_errors = 0;
  double first_bad_step = 0;  ///< 1 + Batch::step of the first loss that was not finite, or 0

  RECTIFIER_PORTABLE void add(double sample_loss, int rank, int64_t step) {
    const bool finite = sample_loss >= -DBL_MAX && sample_loss <= DBL_MAX;
    images += 1;
    loss += sample_loss;
    top1_errors += finite && rank < 1 ? 0 : 1;
    top5_errors += finite && rank < 5 ? 0 : 1;
    if (!finite && first_bad_step == 0) first_bad_step = static_cast<double>(step + 1);
  }
};

/// Softmax of logits + bias, with the cross-entropy loss. In training the target is the sample's
/// label and mixed label in their shares, times 1 - smoothing, plus smoothing / classes.
struct Softmax {
  int classes = 0;
  TensorId logits = no_tensor;  ///< f32
  TensorId bias = no_tensor;
  TensorId totals = no_tensor;          ///< read and written
  TensorId probabilities = no_tensor;   ///< f32; inference only
  TensorId logit_gradient = no_tensor;  ///< training only: (p - target) / Batch::whole_size
  float smoothing = 0;
};

/// output[i] = source[table[i]], or 0 where the table holds -1. It moves the first layer's weights
/// into the folded form that Augment's output needs, and their gradient back.
struct Gather {
  TensorId source = no_tensor;  ///< f32
  TensorId table = no_tensor;   ///< i32
  TensorId output = no_tensor;  ///< f32 or the activation type
};

/// Adds a micro-batch's gradient to the sum, or starts the sum if Batch::first.
struct Accumulate {
  TensorId gradient = no_tensor;
  TensorId sum = no_tensor;
};

/// factor = min(1, limit / (the L2 norm of all the gradients together + 1e-6)), or NaN if that norm
/// is. With a limit of 0 it is the norm itself.
struct Clip {
  float limit = 0;
  std::vector<TensorId> gradients;
  TensorId factor = no_tensor;  ///< one f32
};

/// With r = Batch::rate * rate_factor, m = momentum, d = decay and g = gradient * clip factor:
enum class Rule : uint8_t {
  momentum,  ///< the papers': v = m v - r (d w + g); w += v
  nesterov,  ///< PyTorch's: g += d w; v = m v + g; w -= r (g + m v)
  /// v = m v + (1 - m) g; s = b s + (1 - b) g^2 with b = square_momentum;
  /// w -= r (d w + v c1 / (sqrt(s c2) + epsilon)), where c1 and c2 are adam_correction() of m and b
  adamw,
  follow,  ///< w = m w + (1 - m) g, with no rate and no velocity: a running statistic
  average  ///< the same with m = averaging_momentum(m, step): the average of the weights `gradient`
};

struct Update {
  float momentum = 0;
  float decay = 0;
  float rate_factor = 1;
  TensorId gradient = no_tensor;
  TensorId velocity = no_tensor;
  TensorId weights = no_tensor;
  TensorId copy = no_tensor;  ///< if there is one, it gets the new weights in its own type
  Rule rule = Rule::momentum;
  TensorId clip_factor = no_tensor;
  float square_momentum = 0;  ///< AdamW's alone, like the next two
  float epsilon = 0;
  TensorId squares = no_tensor;
};

/// Lets pictures of several sizes share a plan: each map's pixels past its own height and width
/// become `fill`. It is usually given the same memory to read and to write.
struct Trim {
  Shape shape;
  float fill = 0;                ///< 0, or minus infinity before a max pool
  TensorId extents = no_tensor;  ///< i32, for each image: height, width
  TensorId input = no_tensor;
  TensorId output = no_tensor;
};

/// Makes a batch of windows by copying each from some place in a store of maps.
struct CutWindows {
  Shape window;
  TensorId maps = no_tensor;  ///< pixels of window.channels; not batched
  /// i32, for each window: its first pixel in `maps`, and the pixels from one row to the next.
  TensorId places = no_tensor;
  TensorId output = no_tensor;
};

/// How a batch of maps lies on the ranks.
struct Holding {
  bool whole = false;           ///< each rank has every rank's images, and not only its own
  std::vector<Range> channels;  ///< by rank: those that it answers for
  std::vector<Range> stored;    ///< by rank: those in its tensor, which may be more

  bool operator==(const Holding&) const = default;
};

// The planner runs the next two itself, over a Link. No back end has a kernel for them.

/// Each element that `to` answers for becomes the sum of those that `from` has of it, on any rank,
/// and the others become 0. Its gradient is the same with `from` and `to` swapped. A rank that
/// stores no channels has no tensor.
struct Exchange {
  int64_t pixels = 1;
  Holding from;
  Holding to;
  bool has_gradient = false;
  TensorId input = no_tensor;
  TensorId output = no_tensor;
};

/// Starts to sum gradients over the ranks, in a step's last micro-batch. They follow each other in
/// memory.
struct SumGradients {
  std::vector<TensorId> gradients;
};

template <class Op>
concept Collective = std::is_same_v<Op, Exchange> || std::is_same_v<Op, SumGradients>;

using Operation =
    std::variant<Augment, ProductForward, InputGradient, WeightGradient, TailForward, TailBackward,
                 PyramidForward, PyramidBackward, Softmax, Gather, Accumulate, Update, Moments,
                 NormForward, NormBackward, Clip, Trim, CutWindows, Exchange, SumGradients>;

}  // namespace rectifier::backend
