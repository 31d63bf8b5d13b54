#include "api/probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/random.h"
#include "data/store.h"
#include "plan/signal.h"

namespace rectifier::api {
namespace {

constexpr int64_t usual_work = 20'000'000'000;  // multiply-adds, forward

}  // namespace

std::vector<uint32_t> draw_indices(size_t total, size_t count, uint64_t seed) {
  std::vector<uint32_t> indices(total);
  std::iota(indices.begin(), indices.end(), 0);
  RandomStream random(seed, Purpose::order, total);
  count = std::min(count, total);
  for (size_t i = 0; i < count; ++i) std::swap(indices[i], indices[i + random.below(total - i)]);
  indices.resize(count);
  return indices;
}

int Probe::usual_size(const model::Graph& graph, size_t most) {
  const size_t affordable = std::min<size_t>(usual_work / graph.multiply_adds(), most);
  return static_cast<int>(std::clamp<size_t>(affordable, 4, 32));
}

Probe::Probe(const model::Graph& graph, int count, uint64_t seed) : pictures_(count) {
  const data::Size size{graph.input_shape().height, graph.input_shape().width};
  for (data::OwnedPicture& picture : pictures_) {
    RandomStream random(seed, Purpose::synthetic, samples_.size());
    picture.image = {size, std::vector<uint8_t>(size.bytes())};
    std::ranges::generate(picture.image.pixels, [&] { return random.below(256); });
    samples_.push_back({.pixels = picture.image.pixels.data(),
                        .width = size.width,
                        .height = size.height,
                        .label = static_cast<int>(random.below(graph.classes())),
                        .draw = samples_.size()});
  }
}

Probe::Probe(const data::Dataset& dataset, const data::View& view, int count, uint64_t seed,
             ThreadPool& pool) {
  const std::vector<uint32_t> items = draw_indices(dataset.items.size(), count, seed);
  const data::Framing framing = data::framing_of(view);
  pictures_.resize(items.size());
  std::vector<std::string> faults(items.size());
  pool.parallel_for(std::ssize(items), [&](int64_t i, int /*worker*/) {
    try {
      pictures_[i] = data::load_picture(dataset, items[i], framing);
    } catch (const data::Unreadable& fault) {
      faults[i] = fault.what();
    }
  });
  for (size_t i = 0; i < items.size(); ++i) {
    if (!faults[i].empty()) continue;
    Sample& sample =
        samples_.emplace_back(data::centre_sample(pictures_[i].view(), framing, view.input));
    sample.label = dataset.items[items[i]].label;
    sample.draw = i;
  }
  if (samples_.empty()) {
    refuse("{} {}, and no other image that was drawn can be read; repair or remove them.",
           dataset.path_of(items.front()), faults.front());
  }
}

bool Probe::is_grey() const {
  for (const data::OwnedPicture& picture : pictures_) {
    const std::vector<uint8_t>& pixels = picture.image.pixels;
    for (size_t i = 0; i < pixels.size(); i += 3) {
      if (pixels[i] != pixels[i + 1] || pixels[i] != pixels[i + 2]) return false;
    }
  }
  return true;
}

model::Normalisation Probe::standardisation() const {
  model::Normalisation normalisation;
  for (size_t colour = 0; colour < 3; ++colour) {
    double count = 0;
    double sum = 0;
    double squares = 0;
    for (const data::OwnedPicture& picture : pictures_) {
      const std::vector<uint8_t>& pixels = picture.image.pixels;
      for (size_t i = colour; i < pixels.size(); i += 3, ++count) {
        sum += pixels[i];
        squares += pixels[i] * pixels[i];
      }
    }
    const double mean = sum / count;
    normalisation.mean[colour] = static_cast<float>(mean);
    normalisation.scale[colour] =
        static_cast<float>(1 / std::sqrt(std::max(squares / count - mean * mean, 1.0)));
  }
  return normalisation;
}

void Probe::measure(const model::Model& model, backend::Backend& backend,
                    std::span<LayerInfo> layers) const {
  for (const plan::LayerSignal& signal : plan::measure_signal(
           backend, model.graph, model.preprocessing.normalisation, model.weights, samples_)) {
    std::ranges::find(layers, signal.layer, &LayerInfo::name)->signal = {signal.forward,
                                                                         signal.backward};
  }
}

}  // namespace rectifier::api
