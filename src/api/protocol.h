#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "evaluate/protocol.h"
#include "model/model_file.h"
#include "rectifier/observer.h"
#include "rectifier/protocol.h"

namespace rectifier::api {

/// "ten views, at a short side of 256, 384"
std::string protocol_in_words(const model::Model& model, const evaluate::Protocol& protocol);

/// The models that a call names and its protocol, checked against each other.
struct Classifier {
  Classifier(const std::filesystem::path& first, const TestProtocol& options);

  /// Loads a model or a run's best. Refuses one with other classes, or that the scales do not suit.
  model::Model load_partner(const std::filesystem::path& partner) const;
  /// Says what is averaged, unless that is one model's centre view.
  void announce(Observer& observer) const;

  std::filesystem::path path;  ///< as the user typed it
  evaluate::Protocol protocol;
  model::Model model;
  std::vector<model::Model> with;
};

}  // namespace rectifier::api
