#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "data/dataset.h"
#include "data/framing.h"
#include "model/model_file.h"
#include "rectifier/network.h"

namespace rectifier::api {

/// The numbers below `total` in a seeded order, but no more than `count` of them.
std::vector<uint32_t> draw_indices(size_t total, size_t count, uint64_t seed);

/// A few labelled images to send through a network, to see how strong its signal is in each layer.
class Probe {
 public:
  /// As many as the network takes about a second for, or `most`, but from 4 to 32.
  static int usual_size(const model::Graph& graph, size_t most = SIZE_MAX);

  /// Random pixels and labels.
  Probe(const model::Graph& graph, int count, uint64_t seed);
  /// The centre views of items drawn at random. Unreadable ones are passed over, unless all are.
  Probe(const data::Dataset& dataset, const data::View& view, int count, uint64_t seed,
        ThreadPool& pool);

  size_t size() const { return samples_.size(); }
  std::span<const Sample> samples() const { return samples_; }
  bool is_grey() const;
  /// What gives these images a mean of 0 and a variance of 1 in each colour.
  model::Normalisation standardisation() const;
  /// Sets the signal of those of the model's `layers` that have weights.
  void measure(const model::Model& model, backend::Backend& backend,
               std::span<LayerInfo> layers) const;

 private:
  std::vector<data::OwnedPicture> pictures_;
  std::vector<Sample> samples_;
};

}  // namespace rectifier::api
