#include "evaluate/ensemble.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "evaluate/views.h"
#include "plan/engine.h"
#include "plan/sliding.h"

namespace rectifier::evaluate {
namespace {

/// Enough samples to make a pass over the fully connected layers' weights worth its time.
int full_batch(const backend::Backend& backend) { return backend.shares_host_memory() ? 64 : 256; }

/// Of a batch's pictures and probabilities, if every picture is as large as it can be.
constexpr double most_batch_bytes = 256 << 20;
/// A batch on the CPU ends within seconds, so that progress is shown and Ctrl-C is heard.
constexpr double most_host_batch_work = 2e12;

}  // namespace

std::vector<int> class_positions(std::span<const std::string> wanted,
                                 std::span<const std::string> own, const std::string& wanted_owner,
                                 const std::string& owner) {
  const auto refuse_lack = [](const auto& lacking, const auto& name, const auto& having) {
    refuse("{} lacks the class '{}' of {}; use models that were trained on the same classes.",
           lacking, name, having);
  };
  // Equal names pair up in their order.
  std::unordered_map<std::string_view, std::vector<int>> unpaired;
  for (auto i = static_cast<int>(own.size()); i-- > 0;) unpaired[own[i]].push_back(i);
  std::vector<int> positions;
  for (const std::string& name : wanted) {
    std::vector<int>& left = unpaired[name];
    if (left.empty()) refuse_lack(owner, name, wanted_owner);
    positions.push_back(left.back());
    left.pop_back();
  }
  for (const std::string& name : own) {
    if (!unpaired[name].empty()) refuse_lack(wanted_owner, name, owner);
  }
  return positions;
}

struct Ensemble::Member {
  struct Scale {
    size_t resize = 0;  ///< an index into resizes_
    int views = 1;
  };

  const model::Model* model = nullptr;
  Protocol protocol;
  float share = 1;             ///< of the ensemble's probabilities
  std::vector<int> positions;  ///< of the ensemble's classes among the model's outputs
  std::vector<Scale> scales;
  bool gives_features = false;

  int views() const {
    return std::accumulate(scales.begin(), scales.end(), 0,
                           [](int sum, const Scale& scale) { return sum + scale.views; });
  }
};

/// A member with its engine.
class Ensemble::Runner {
 public:
  Runner(const Member& member, std::span<const Resize> resizes, backend::Backend& backend,
         int images)
      : member_(member), model_(*member.model), resizes_(resizes) {
    const model::Normalisation& normalisation = model_.preprocessing.normalisation;
    if (member.protocol.slides()) {
      sliding_.emplace(backend, model_.graph, normalisation, model_.weights);
      return;
    }
    const plan::Options options{.batch = std::min(images * member.views(), full_batch(backend))};
    crops_.emplace(backend, model_.graph, normalisation, options).load_weights(model_.weights);
  }

  /// Adds the member's share to images x classes `sums`. `labels` has one for each image.
  backend::Totals add(const PictureBatch& batch, std::span<const int> labels, std::span<float> sums,
                      std::vector<float>& features) {
    gather_samples(batch, labels);
    probabilities_.resize(samples_.size() * member_.positions.size());
    backend::Totals totals;
    if (sliding_) {
      const bool dense = member_.protocol.views == Views::dense;
      sliding_->predict(samples_, dense ? plan::Windows::all : plan::Windows::five, probabilities_);
    } else if (member_.gives_features) {
      features.resize(samples_.size() * model_.graph.features());
      totals = crops_->predict(samples_, probabilities_, features);
    } else {
      totals = crops_->predict(samples_, probabilities_);
    }
    average_into(sums);
    return totals;
  }

  int plans_made() const { return sliding_ ? sliding_->plans_made() : 1; }

 private:
  /// In the order image, scale, view.
  void gather_samples(const PictureBatch& batch, std::span<const int> labels) {
    samples_.clear();
    for (size_t image = 0; image < batch.items.size(); ++image) {
      for (const Member::Scale& scale : member_.scales) {
        add_views(model_, member_.protocol.views, resizes_[scale.resize],
                  batch.pictures[image][scale.resize].view(), samples_);
      }
      if (labels[image] >= 0) samples_.back().label = member_.positions[labels[image]];
    }
  }

  void average_into(std::span<float> sums) const {
    const size_t classes = member_.positions.size();
    const float* row = probabilities_.data();
    for (size_t start = 0; start < sums.size(); start += classes) {
      for (const Member::Scale& scale : member_.scales) {
        const float weight =
            member_.share / static_cast<float>(member_.scales.size() * scale.views);
        for (int view = 0; view < scale.views; ++view, row += classes) {
          for (size_t c = 0; c < classes; ++c)
            sums[start + c] += weight * row[member_.positions[c]];
        }
      }
    }
  }

  const Member& member_;
  const model::Model& model_;
  std::span<const Resize> resizes_;
  std::optional<plan::Engine> crops_;
  std::optional<plan::SlidingEngine> sliding_;
  std::vector<Sample> samples_;
  std::vector<float> probabilities_;  // samples x the model's classes
};

Ensemble::Ensemble(std::span<const model::Model* const> models,
                   std::span<const std::string> classes, const Protocol& protocol, bool features)
    : classes_(classes.begin(), classes.end()) {
  for (const model::Model* model : models) {
    add_member(*model, protocol, 1 / static_cast<float>(models.size()));
  }
  if (!features) return;
  if (!protocol.plain()) add_member(*models.front(), {}, 0);
  (protocol.plain() ? members_.front() : members_.back()).gives_features = true;
}

Ensemble::~Ensemble() = default;

void Ensemble::add_member(const model::Model& model, const Protocol& protocol, float share) {
  Member member{&model, protocol, share,
                class_positions(classes_, model.classes, "the first model", model.graph.name)};
  for (const Resize& resize : resizes_for(model, protocol)) {
    const size_t index = std::ranges::find(resizes_, resize) - resizes_.begin();
    if (index == resizes_.size()) resizes_.push_back(resize);
    member.scales.push_back({index, view_count(model, protocol.views, resize)});
  }
  members_.push_back(std::move(member));
}

double Ensemble::multiply_adds() const {
  constexpr double usual_proportions = 4.0 / 3;
  double sum = 0;
  for (const Member& member : members_) {
    const model::Graph& graph = member.model->graph;
    for (const Member::Scale& scale : member.scales) {
      const Resize& resize = resizes_[scale.resize];
      const double inputs = usual_proportions * static_cast<double>(resize.frame.pixels()) /
                            static_cast<double>(graph.input_shape().pixels());
      sum += static_cast<double>(graph.multiply_adds()) * scale.views * (resize.whole ? inputs : 1);
    }
  }
  return sum;
}

int Ensemble::batch_size(const backend::Backend& backend) const {
  size_t bytes = 0;
  for (const Resize& resize : resizes_) bytes += resize.largest().bytes();
  for (const Member& member : members_) bytes += member.views() * classes_.size() * sizeof(float);
  double images =
      std::min<double>(full_batch(backend), most_batch_bytes / static_cast<double>(bytes));
  if (backend.shares_host_memory())
    images = std::min(images, most_host_batch_work / multiply_adds());
  return std::max(static_cast<int>(images), 1);
}

void Ensemble::plan_for(backend::Backend& backend, int images) {
  if (&backend != backend_) planned_images_ = 0;
  if (images <= planned_images_) return;
  // Doubling spares a caller whose batches grow by one a new plan each time.
  images = std::clamp(2 * planned_images_, images, batch_size(backend));
  planned_images_ = 0;
  runners_.clear();
  for (const Member& member : members_)
    runners_.push_back(std::make_unique<Runner>(member, resizes_, backend, images));
  backend_ = &backend;
  planned_images_ = images;
}

int Ensemble::plans_made() const {
  int most = 0;
  for (const auto& runner : runners_) most = std::max(most, runner->plans_made());
  return most;
}

void Ensemble::run(const data::Dataset& dataset, backend::Backend& backend, ThreadPool& pool,
                   FunctionRef<void(const Results&)> receive, Share share) {
  if (dataset.items.empty()) return;
  const auto images = static_cast<int>(std::min<size_t>(batch_size(backend), dataset.items.size()));
  const Rounds rounds(std::ssize(dataset.items), images, share);
  // The reader comes first, so that images are decoded while the engines plan.
  PictureReader reader(dataset, resizes_, rounds, pool);
  // The batch chooses the kernels, so a short share plans for as many as a lone process does.
  plan_for(backend, images);

  const bool has_totals =
      members_.size() == 1 && members_.front().views() == 1 && dataset.classes == classes_;
  std::vector<int> labels;
  std::vector<float> sums;
  std::vector<float> features;
  for (int64_t round = 0; round < rounds.count(); ++round) {
    const PictureBatch batch = reader.next();
    labels.clear();
    for (const uint32_t item : batch.items) {
      labels.push_back(has_totals ? dataset.items[item].label : -1);
    }
    sums.assign(batch.items.size() * classes_.size(), 0);
    features.clear();
    backend::Totals totals;
    for (const auto& runner : runners_) {
      if (!batch.items.empty()) totals = runner->add(batch, labels, sums, features);
    }
    receive({batch.items, batch.skipped, sums, features,
             has_totals ? std::optional(totals) : std::nullopt});
  }
}

}  // namespace rectifier::evaluate
