#include "api/protocol.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "api/networks.h"
#include "base/error.h"
#include "base/names.h"
#include "evaluate/ensemble.h"
#include "evaluate/views.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;
using evaluate::Views;

constexpr size_t most_scales = 32;

evaluate::Protocol parse_protocol(const TestProtocol& options) {
  if (options.scales.size() > most_scales) {
    refuse("--scales has {} sides; give at most {}.", options.scales.size(), most_scales);
  }
  const std::string name = options.views.value_or(options.scales.empty() ? "center" : "dense");
  const size_t views = index_of_name(name == "centre" ? "center" : name,
                                     {"center", "ten", "map", "dense"}, "value of --views");
  return {static_cast<Views>(views), options.scales};
}

std::string views_in_words(const model::Model& model, const evaluate::Protocol& protocol) {
  const auto has_corners = [&](const evaluate::Resize& resize) {
    return evaluate::view_count(model, Views::ten, resize) == 10;
  };
  if (protocol.views == Views::ten &&
      std::ranges::none_of(evaluate::resizes_for(model, protocol), has_corners)) {
    return "the picture and its mirror, since the frame is no larger than the input";
  }
  constexpr std::array words{"the centre view", "ten views", "ten windows of the last map",
                             "every window of the last map, and of the mirror's"};
  return words[static_cast<size_t>(protocol.views)];
}

}  // namespace

std::string protocol_in_words(const model::Model& model, const evaluate::Protocol& protocol) {
  std::string text = views_in_words(model, protocol);
  if (!protocol.scales.empty()) {
    text += fmt::format(", at a short side of {}", fmt::join(protocol.scales, ", "));
  }
  return text;
}

Classifier::Classifier(const fs::path& first, const TestProtocol& options)
    : path(first), protocol(parse_protocol(options)), model(model::load_model(model_file(first))) {
  evaluate::resizes_for(model, protocol);
  for (const fs::path& member : options.with) with.push_back(load_partner(member));
}

model::Model Classifier::load_partner(const fs::path& partner) const {
  model::Model loaded = model::load_model(model_file(partner));
  evaluate::class_positions(model.classes, loaded.classes, path, partner);
  evaluate::resizes_for(loaded, protocol);
  return loaded;
}

void Classifier::announce(Observer& observer) const {
  if (protocol.plain() && with.empty()) return;
  std::string text = "Using " + protocol_in_words(model, protocol);
  if (!with.empty()) text += fmt::format(", in each of {} models", with.size() + 1);
  observer.notice(text + ".");
}

}  // namespace rectifier::api
