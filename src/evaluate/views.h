#pragma once

#include <vector>

#include "base/sample.h"
#include "evaluate/pictures.h"
#include "evaluate/protocol.h"
#include "model/model_file.h"

// What a protocol shows a model of each picture.
namespace rectifier::evaluate {

/// One for each scale. Refuses a scale that leaves no room for the input, or is absurdly large.
std::vector<Resize> resizes_for(const model::Model& model, const Protocol& protocol);

/// The samples that add_views() makes of each picture. Where the frame is no larger than the input,
/// ten views come to two.
int view_count(const model::Model& model, Views views, const Resize& resize);

/// Appends crops of the picture or, for views of the last map, the whole of it and its mirror.
void add_views(const model::Model& model, Views views, const Resize& resize,
               const data::Picture& picture, std::vector<Sample>& samples);

}  // namespace rectifier::evaluate
