#include "evaluate/views.h"

#include <algorithm>

#include "base/error.h"

namespace rectifier::evaluate {
namespace {

/// Four times the largest scale in the papers.
constexpr int largest_scale = 2048;

data::Size input_of(const model::Model& model) {
  return {model.graph.input_shape().height, model.graph.input_shape().width};
}

/// The scales at which the frame holds the input and no side passes the networks' limit.
std::pair<int, int> scale_range(const data::View& view) {
  const int64_t short_side = std::min(view.frame.height, view.frame.width);
  const int64_t long_side = std::max(view.frame.height, view.frame.width);
  const int64_t least =
      std::max(divide_up<int64_t>(view.input.height * short_side, view.frame.height),
               divide_up<int64_t>(view.input.width * short_side, view.frame.width));
  const int64_t most = std::min(std::max<int64_t>(largest_scale, 2 * short_side),
                                model::limits::side * short_side / long_side);
  return {static_cast<int>(least), static_cast<int>(most)};
}

/// How far the input can move within the mean image.
data::Size mean_slack(const model::Model& model) {
  const model::Normalisation& normalisation = model.preprocessing.normalisation;
  return {std::max(normalisation.mean_height - input_of(model).height, 0),
          std::max(normalisation.mean_width - input_of(model).width, 0)};
}

Sample centre_crop(const model::Model& model, const Resize& resize, const data::Picture& picture) {
  Sample sample = data::centre_sample(picture, resize.framing(), input_of(model));
  // At any scale the mean image is cropped as it is at its own.
  const model::Normalisation& normalisation = model.preprocessing.normalisation;
  if (resize.frame != data::Size{normalisation.mean_height, normalisation.mean_width}) {
    sample.mean_top = mean_slack(model).height / 2;
    sample.mean_left = mean_slack(model).width / 2;
  }
  return sample;
}

void add_corners(const model::Model& model, const Resize& resize, const data::Picture& picture,
                 std::vector<Sample>& samples) {
  const Sample frame = data::centre_sample(picture, resize.framing(), resize.frame);
  const data::Size input = input_of(model);
  for (const int down : {0, 1}) {
    for (const int right : {0, 1}) {
      Sample& corner = samples.emplace_back(frame);
      corner.top += static_cast<float>(down * (resize.frame.height - input.height)) * frame.step_y;
      corner.left += static_cast<float>(right * (resize.frame.width - input.width)) * frame.step_x;
      corner.mean_top = down * mean_slack(model).height;
      corner.mean_left = right * mean_slack(model).width;
    }
  }
}

}  // namespace

std::vector<Resize> resizes_for(const model::Model& model, const Protocol& protocol) {
  const data::View view = data::view_of(input_of(model), model.preprocessing);
  data::check_view(view, {});
  const Resize own{view.frame, view.fit, view.filter, protocol.slides()};
  if (protocol.scales.empty()) return {own};
  const auto [least, most] = scale_range(view);
  std::vector<Resize> resizes;
  for (const int scale : protocol.scales) {
    if (scale < least || scale > most) {
      refuse(
          "--scales cannot hold {} for {}, whose input is {} x {}; give short sides from {} to {}.",
          scale, model.graph.name, view.input.height, view.input.width, least, most);
    }
    resizes.emplace_back(own).frame = own.framing().frame_at(scale);
  }
  return resizes;
}

int view_count(const model::Model& model, Views views, const Resize& resize) {
  if (views == Views::centre) return 1;
  return views == Views::ten && resize.frame != input_of(model) ? 10 : 2;
}

void add_views(const model::Model& model, Views views, const Resize& resize,
               const data::Picture& picture, std::vector<Sample>& samples) {
  const int count = view_count(model, views, resize);
  const size_t first = samples.size();
  samples.push_back(resize.whole ? Sample{.pixels = picture.pixels,
                                          .width = picture.size.width,
                                          .height = picture.size.height}
                                 : centre_crop(model, resize, picture));
  if (count == 10) add_corners(model, resize, picture, samples);
  for (int view = 0; view < count / 2; ++view) {
    samples.push_back(samples[first + view]);
    samples.back().flip = true;
  }
}

}  // namespace rectifier::evaluate
