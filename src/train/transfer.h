#pragma once

#include <string>
#include <vector>

#include "model/model_file.h"
#include "train/recipe.h"

// What fine-tuning takes over from a trained model, and which of that goes on learning.
namespace rectifier::train {

/// Whether the model's last layer still serves: it has these classes, in any order.
bool has_classes(const model::Model& model, const std::vector<std::string>& classes);

/// The root mean square of the hidden layers' weights, from a sample of them; 0 if it has none.
double typical_weight(const model::Model& model);

/// Pairs the layers of a network with those of a trained model: as many as can be, in their order,
/// where the kind and the shapes agree. Names do not matter.
class Transfer {
 public:
  /// `source` must outlive this and its values(). Refuses if no layer pairs.
  Transfer(const model::Model& source, const model::Graph& graph,
           const std::vector<std::string>& classes);

  /// The layers with parameters that get none from the source.
  const std::vector<std::string>& new_layers() const { return new_layers_; }
  /// A sentence on what is loaded from `origin`, what is new and what is left behind.
  std::string account(const std::string& origin) const;

  /// Makes each new convolution that can do so start by passing its input through, so that the
  /// layers after it see what they were trained on.
  void start_new_layers_as_identity(model::Graph& graph) const;

  /// The source's values, and `fresh` ones where it has none.
  model::ValueSource values(model::ValueSource fresh) const;

 private:
  const model::Model& source_;
  std::vector<int> origins_;     // of each parameter, or -1
  std::vector<int> class_rows_;  // of each class in the source's last layer, if that is kept
  size_t loaded_layers_ = 0;
  std::vector<std::string> new_layers_;
  std::vector<std::string> left_layers_;
};

/// The last node that the recipe's `freeze` covers, or 0. Refuses a name that no layer has.
int last_frozen(const model::Graph& graph, const std::string& freeze);

/// A value for `freeze` that covers at most that share of the network's work.
std::string freeze_within(const model::Graph& graph, double share);

/// The engine's copy of the graph, in which the recipe has frozen or slowed all but `new_layers`.
model::Graph learning_graph(model::Graph graph, const Recipe& recipe,
                            const std::vector<std::string>& new_layers);

}  // namespace rectifier::train
