#pragma once

#include <vector>

#include "model/graph.h"

// How a classifier is cut in two for sliding windows, and the few sizes that pictures share.
namespace rectifier::plan {

/// The last node whose map does not depend on the input's size but for its extent, and which all
/// later nodes' data pass through.
int last_shared_node(const model::Graph& graph);

/// The shapes of the nodes up to `last`, for another size of input.
std::vector<Shape> shapes_at(const model::Graph& graph, int last, Shape input);

/// Where a picture of some size is run.
struct Layout {
  /// Of the nodes, for the smallest input that holds the picture and that they can take. Branches
  /// that round their maps' sizes differently meet only at some sizes.
  std::vector<Shape> shapes;
  Shape canvas;  ///< the input of the plan that it shares
};

Layout lay_out_picture(const model::Graph& graph, int last, Shape size);

/// The nodes up to the last of `shapes`, with those shapes. Parameters keep their indices.
model::Graph trunk_of(model::Graph graph, const std::vector<Shape>& shapes);

/// The nodes after `last`, whose map becomes the input. Parameters keep their indices.
model::Graph head_of(model::Graph graph, int last);

/// Whether a picture's result is the same in the corner of a larger canvas. An average that reaches
/// past the map's edge must know where that is.
bool tolerates_canvas(const model::Graph& graph, int last);

/// A size that holds `picture`, out of a few. The usual proportions of photos fit closely.
Shape canvas_for(Shape picture);

}  // namespace rectifier::plan
