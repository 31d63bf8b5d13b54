#include <fmt/format.h>

#include <array>
#include <utility>

#include "api/job.h"
#include "api/layer_info.h"
#include "api/networks.h"
#include "api/probe.h"
#include "api/splits.h"
#include "base/error.h"
#include "model/initialisation.h"
#include "model/network.h"
#include "rectifier/network.h"
#include "train/settle.h"

namespace rectifier {
namespace {

std::string describe(const model::Model& model) {
  const model::Preprocessing& preprocessing = model.preprocessing;
  const Shape input = model.graph.input_shape();
  const std::array fits{"scaled to cover", "scaled to lie within", "stretched to"};
  const bool mean_image = preprocessing.normalisation.mean.size() > 3;
  return fmt::format("{} {}x{}, the centre {}x{}, less the mean {}",
                     fits.at(static_cast<size_t>(preprocessing.fit)), preprocessing.frame_height,
                     preprocessing.frame_width, input.height, input.width,
                     mean_image ? "image" : "colour");
}

void refuse_changes(const InspectOptions& options) {
  const auto settings = api::network_settings({}, options.changes);
  if (!settings.empty() || options.classes) {
    refuse("{} cannot change a trained model; leave it out, or name a network.",
           options.classes ? "--classes" : settings.front().origin);
  }
}

/// A network as a model without weights.
model::Model untrained(const InspectOptions& options, const std::optional<data::Dataset>& dataset) {
  api::count_option(options.classes, "--classes", model::limits::channels, 0);
  if (dataset && options.classes) {
    refuse("--classes would do nothing, since --data has the classes; leave it out.");
  }
  const train::Recipe recipe = api::default_recipe(options.network, options.changes);
  model::Network network = train::build_network(
      recipe, dataset ? static_cast<int>(dataset->classes.size()) : options.classes);
  model::Model model{std::move(network.graph)};
  model.preprocessing = {network.frame.height, network.frame.width};
  for (int i = 0; i < model.graph.classes(); ++i) {
    model.classes.push_back(dataset ? dataset->classes[i] : std::to_string(i));
  }
  return model;
}

/// What is inspected, and the images for its signal.
struct Subject {
  model::Model model;
  std::optional<data::Dataset> dataset;
};

Subject open(const InspectOptions& options, ThreadPool& pool, Observer& observer) {
  const auto heed_stop = [&] { api::stop_if_requested(observer); };
  const bool has_data = options.signal && options.data;
  Subject subject;
  if (api::names_model(options.network)) {
    refuse_changes(options);
    const std::filesystem::path file = api::model_file(options.network);
    subject.model = model::load_model(file);
    if (has_data) {
      subject.dataset =
          data::find_evaluation_set(*options.data, subject.model.classes,
                                    api::split_of(subject.model, file), pool, heed_stop);
    }
  } else {
    if (has_data) subject.dataset = data::find_dataset(*options.data, pool, heed_stop);
    subject.model = untrained(options, subject.dataset);
  }
  return subject;
}

Plan plan_step(const model::Model& model, const InspectOptions& options, Observer& observer) {
  const plan::Options step = api::step_options(train::load_recipe({}), options.mode, options.batch);
  const api::Session session(options.compute, observer);
  const plan::Engine engine(*session.backend, model.graph, model.preprocessing.normalisation, step);
  return api::public_plan(engine.summary(), step, session);
}

/// A network starts as the default recipe would start it, on standardised pixels.
void add_signal(Inspection& inspection, Subject subject, const InspectOptions& options,
                ThreadPool& pool, Observer& observer) {
  auto& [model, dataset] = subject;
  const auto seed = static_cast<uint64_t>(options.seed.value_or(0));
  const int count = api::Probe::usual_size(model.graph);
  const api::Probe probe = dataset ? api::Probe(*dataset, api::view_of(model), count, seed, pool)
                                   : api::Probe(model.graph, count, seed);
  if (!model.weights) {
    model.weights = model::initial_values(model.graph, seed, pool);
    model.preprocessing.normalisation = probe.standardisation();
  }
  // The CPU is done before a GPU would have tuned its kernels.
  Compute compute = options.compute;
  if (compute.device.value_or("auto") == "auto") compute.device = "cpu";
  probe.measure(model, *api::open_backend(compute, pool, observer), inspection.layers);
  inspection.signal_source =
      fmt::format("{} images of {}", probe.size(),
                  dataset ? options.data->string() : "random pixels and labels");
}

}  // namespace

Inspection inspect(const InspectOptions& options, Observer& observer) {
  ThreadPool pool(options.signal ? api::thread_count(options.compute.threads) : 1);
  Subject subject = open(options, pool, observer);
  const model::Model& model = subject.model;
  const model::Graph& graph = model.graph;
  Inspection inspection{graph.name, graph.parameter_count(), graph.multiply_adds(), model.classes,
                        api::layer_infos(model)};
  if (model.weights) inspection.preprocessing = describe(model);
  if (options.plan) inspection.plan = plan_step(model, options, observer);
  if (options.signal) add_signal(inspection, std::move(subject), options, pool, observer);
  return inspection;
}

}  // namespace rectifier
