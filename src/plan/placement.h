#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backend/operations.h"
#include "base/range.h"
#include "model/graph.h"
#include "model/values.h"
#include "plan/options.h"

// Which rank computes what. Each layer is split by batch, split by channel or placed on the first
// rank, and an exchange goes wherever a layer needs its input otherwise than it lies.
namespace rectifier::plan {

/// What one rank has of a network.
struct Part {
  struct Place {
    int origin = 0;  ///< the whole graph's node
    backend::Holding holding;
    /// If set, the node is this exchange of its input, and has no layer.
    std::optional<backend::Exchange> exchange;
  };

  /// Its nodes have the channels that this rank stores, perhaps none, and its parameters the rows.
  /// Parameters keep their indices.
  model::Graph graph;
  int rank = 0;
  std::vector<Range> slots;   ///< by rank: its samples of a batch
  std::vector<Place> places;  ///< by node
  /// By parameter and rank: its part of the first dimension. Empty if every rank has a copy.
  std::vector<std::vector<Range>> rows;
  /// What brings each image's logits, and the classifier's input, to the rank that has its label.
  std::optional<backend::Exchange> logits;
  std::optional<backend::Exchange> features;

  bool replicated(int parameter) const { return rows[parameter].empty(); }
  /// This rank's rows of a whole tensor.
  model::Values slice(int parameter, model::Values values) const;
  /// The images that all ranks take at once, if each takes at most `images`.
  int whole_batch(int images) const;
  /// The samples whose pixels this rank reads.
  Range read_slots() const;
};

/// The images that cannot be parted: a group of batch normalisation's, if there is any.
int least_images(const model::Graph& graph, const Options& options);

/// `Options::ranks` is not read.
Part part_of(const model::Graph& graph, const Options& options, int rank, int ranks);

/// What all ranks together send in a step, with maps of `map_bytes` an element and sums that go
/// round a ring.
int64_t bytes_per_step(const model::Graph& graph, const Options& options, int ranks, int map_bytes);

}  // namespace rectifier::plan
