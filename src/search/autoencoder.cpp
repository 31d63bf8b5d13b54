#include "search/autoencoder.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "backend/cpu/cpu.h"
#include "plan/stack.h"
#include "search/neighbourhoods.h"
#include "search/order_loss.h"
#include "search/simd.h"

namespace rectifier::search {
namespace {

constexpr int64_t most_rows = 1 << 16;
constexpr int64_t most_rows_for_axes = 4096;
constexpr int64_t most_axis_samples = 32 << 20;  // numbers, which limits the rows of wide features
constexpr int64_t usual_axes = 256;
constexpr int64_t hidden_units = 256;
constexpr float input_length = 8;  // the root mean square of the projected rows' lengths

constexpr int64_t full_batch = 512;
constexpr int64_t neighbourhood_rows = 16;
constexpr int64_t epochs = 30;
constexpr int64_t most_steps = 600;
constexpr int64_t warm_up_steps = 20;
constexpr float peak_rate = 5e-3F;
constexpr float weight_decay = 0.2F;

constexpr float gain = 1.5F;         // a soft code is tanh(gain * units)
constexpr float temperature = 0.5F;  // of the order loss, times the square root of the bits
constexpr float reconstruction_weight = 0.1F;

/// Fully connected layers with ReLU between them, which the engine trains.
class Layers {
 public:
  /// Each matrix is a layer's first weights, outputs x inputs. Biases start at zero.
  Layers(backend::Backend& backend, const std::vector<Matrix>& start, int64_t batch,
         bool input_gradient = false)
      : graph_(graph_of(start)),
        stack_(
            backend, graph_,
            [&](int index) {
              const Matrix& weights = start[index / 2];
              return model::Values::own(index % 2 == 0 ? weights.values
                                                       : std::vector<float>(weights.rows));
            },
            {.training = true,
             .batch = static_cast<int>(batch),
             .weight_decay = weight_decay,
             .optimiser = plan::Optimiser::adamw,
             .square_momentum = 0.99F},
            input_gradient) {}

  Matrix forward(const Matrix& inputs) {
    Matrix outputs{inputs.rows, graph_.classes()};
    stack_.forward(inputs.values, outputs.values);
    return outputs;
  }

  plan::Stack& stack() { return stack_; }

  /// In the form that Encoder keeps.
  void append_to(std::vector<float>& numbers) const {
    for (int index = 0; index < std::ssize(graph_.parameters); ++index) {
      const model::Values values = stack_.weights(index);
      const int64_t outputs = graph_.parameters[index].dimensions[0];
      const Matrix turned = transposed({outputs,
                                        std::ssize(values.numbers) / outputs,
                                        {values.numbers.begin(), values.numbers.end()}});
      numbers.insert(numbers.end(), turned.values.begin(), turned.values.end());
    }
  }

 private:
  static model::Graph graph_of(const std::vector<Matrix>& start) {
    model::Graph graph = model::start_graph("the autoencoder", 1, 1, start[0].columns);
    for (size_t i = 0; i < start.size(); ++i) {
      const std::string name = "fc" + std::to_string(i + 1);
      if (i > 0) graph.append(name + "_input", model::Activation{model::ActivationKind::relu});
      graph.append(name, model::FullyConnected{static_cast<int>(start[i].rows)});
    }
    return graph;
  }

  model::Graph graph_;
  plan::Stack stack_;
};

/// A random rotation of the leading inputs, under which a typical input gives outputs of about 1.
Matrix first_weights(int64_t outputs, int64_t inputs, RandomStream& random) {
  Matrix rotation = random_orthogonal(outputs, std::min(outputs, inputs), random);
  scale(rotation.values, 1 / (input_length * root_mean_square(rotation.values)));
  Matrix weights{outputs, inputs};
  for (int64_t row = 0; row < outputs; ++row)
    std::ranges::copy(rotation[row], weights[row].begin());
  return weights;
}

/// It starts as a rotation of the principal axes, which the path through the hidden layer learns to
/// bend.
class Autoencoder {
 public:
  Autoencoder(const EncoderShape& shape, int64_t batch, RandomStream& random, ThreadPool& pool)
      : pool_(pool),
        backend_(backend::cpu::make_backend(backend::Precision::fp32, pool)),
        direct_(*backend_, {first_weights(shape.bits, shape.axes, random)}, batch),
        bend_(*backend_,
              {first_weights(shape.hidden, shape.axes, random), Matrix{shape.bits, shape.hidden}},
              batch),
        decoder_(*backend_, {Matrix{shape.axes, shape.bits}}, batch, true),
        order_{1 / (temperature * std::sqrt(static_cast<float>(shape.bits)))} {}

  void train(const Matrix& inputs, float rate, int64_t step) {
    Matrix codes = direct_.forward(inputs);
    add_scaled(codes.values, 1, bend_.forward(inputs).values);
    scale(codes.values, gain);
    routines().tanh(codes.values);
    Matrix gradient = order_.gradient(inputs, codes, pool_);
    add_scaled(gradient.values, 1, reconstruct(inputs, codes, rate, step).values);
    for (size_t i = 0; i < codes.values.size(); ++i) {
      gradient.values[i] *= gain * (1 - codes.values[i] * codes.values[i]);
    }
    direct_.stack().backward(gradient.values, rate, step);
    bend_.stack().backward(gradient.values, rate, step);
  }

  void append_encoder_to(std::vector<float>& numbers) const {
    direct_.append_to(numbers);
    bend_.append_to(numbers);
  }

 private:
  /// Trains the decoder on the rounded codes. Their gradient, which it returns, passes straight
  /// through the rounding.
  Matrix reconstruct(const Matrix& inputs, Matrix codes, float rate, int64_t step) {
    for (float& unit : codes.values) unit = std::copysign(1.0F, unit);
    Matrix error = decoder_.forward(codes);
    add_scaled(error.values, -1, inputs.values);
    scale(error.values, 2 * reconstruction_weight /
                            (input_length * input_length * static_cast<float>(inputs.rows)));
    decoder_.stack().backward(error.values, rate, step, codes.values);
    return codes;
  }

  ThreadPool& pool_;
  std::unique_ptr<backend::Backend> backend_;
  Layers direct_;
  Layers bend_;
  Layers decoder_;
  OrderLoss order_;
};

/// Batches of small neighbourhoods from all over the collection, so that a row meets both the
/// rows that it must be near and those that it must be told from.
class Batches {
 public:
  Batches(const Matrix& inputs, int64_t size, ThreadPool& pool)
      : inputs_(inputs), pool_(pool), batch_{size, inputs.columns} {}

  const Matrix& next() {
    if (std::ssize(waiting_) < batch_.rows) shuffle();
    for (int64_t row = 0; row < batch_.rows; ++row) {
      std::ranges::copy(inputs_[waiting_.back()], batch_[row].begin());
      waiting_.pop_back();
    }
    return batch_;
  }

 private:
  void shuffle() {
    std::vector<Neighbourhood> all =
        neighbourhoods(inputs_.view(), neighbourhood_rows, ++epoch_, pool_);
    RandomStream random(epoch_, Purpose::order, 0);
    waiting_.clear();
    for (; !all.empty(); all.pop_back()) {
      std::swap(all.back(), all[random.below(all.size())]);
      waiting_.insert(waiting_.end(), all.back().begin(), all.back().end());
    }
  }

  const Matrix& inputs_;
  ThreadPool& pool_;
  Matrix batch_;
  std::vector<uint32_t> waiting_;
  uint64_t epoch_ = 0;
};

Features first_rows(const Features& features, int64_t most) {
  return features.part(0, std::clamp<int64_t>(most, 1, features.count()));
}

/// The principal axes, scaled so that the features' projections have input_length.
Matrix scaled_axes(const Features& features, std::span<const float> mean, int64_t count,
                   RandomStream& random, ThreadPool& pool) {
  const int64_t rows = std::min(most_rows_for_axes, most_axis_samples / features.width());
  Matrix samples = centred(first_rows(features, rows), mean);
  const float size = root_mean_square(samples.values);
  if (size == 0) return {features.width(), count};
  scale(samples.values, 1 / size);
  Matrix axes = principal_axes(samples, count, random, pool);
  const float length = size * root_mean_square(multiply(samples, axes.values, pool).values) *
                       std::sqrt(static_cast<float>(count));
  scale(axes.values, input_length / length);
  return axes;
}

float rate_at(int64_t step, int64_t steps) {
  const auto share = [](int64_t part, int64_t whole) {
    return std::min(1.0F, static_cast<float>(part) / static_cast<float>(whole));
  };
  return peak_rate * share(step + 1, warm_up_steps) * share(steps - step, steps);
}

}  // namespace

Encoder train_encoder(const Features& features, int bits, ThreadPool& pool,
                      TrainingProgress progress) {
  const Features used = first_rows(features, most_rows);
  const int64_t axis_count = std::min(used.width(), std::max<int64_t>(usual_axes, bits));
  const EncoderShape shape{used.width(), axis_count, hidden_units, bits};
  RandomStream random(0, Purpose::weights, 0);
  std::vector<float> weights = mean_of(used);
  const Matrix axes = scaled_axes(used, weights, shape.axes, random, pool);
  const Matrix inputs = project(used, weights, axes.values, pool);
  weights.insert(weights.end(), axes.values.begin(), axes.values.end());

  const int64_t batch = std::min(full_batch, inputs.rows);
  const int64_t steps = std::min(most_steps, epochs * inputs.rows / batch);
  Autoencoder autoencoder(shape, batch, random, pool);
  Batches batches(inputs, batch, pool);
  for (int64_t step = 0; step < steps; ++step) {
    autoencoder.train(batches.next(), rate_at(step, steps), step);
    progress((step + 1) * batch, steps * batch);
  }
  autoencoder.append_encoder_to(weights);
  return {shape, model::Values::own(std::move(weights))};
}

}  // namespace rectifier::search
