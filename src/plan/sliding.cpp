#include "plan/sliding.h"

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "plan/canvas.h"
#include "plan/lowering.h"
#include "plan/norm_folding.h"
#include "plan/workspace.h"

namespace rectifier::plan {
namespace {

constexpr int64_t pixels_at_once = int64_t{16} * 224 * 224;
constexpr int most_canvases = 64;
// Enough windows to make a pass over the fully connected layers' weights worth its time.
constexpr int most_windows = 768;
constexpr int64_t window_elements_at_once = 1 << 26;
constexpr int stored_passes = 12;
constexpr size_t most_plans = 48;
constexpr size_t most_layouts = 4096;

model::Normalisation with_mean_colour(const model::Normalisation& given) {
  std::array<double, 3> sums{};
  for (size_t i = 0; i < given.mean.size(); ++i) sums.at(i % 3) += given.mean[i];
  model::Normalisation plain{.scale = given.scale};
  for (int c = 0; c < 3; ++c) {
    plain.mean[c] = static_cast<float>(sums.at(c) / (given.mean_height * given.mean_width));
  }
  return plain;
}

/// The corners (row, column) of the windows on a map that has that much room to spare.
std::vector<std::pair<int, int>> corners(Windows windows, int down, int across) {
  if (windows == Windows::five) {
    return {{0, 0}, {0, across}, {down, 0}, {down, across}, {down / 2, across / 2}};
  }
  std::vector<std::pair<int, int>> all;
  for (int row = 0; row <= down; ++row) {
    for (int column = 0; column <= across; ++column) all.emplace_back(row, column);
  }
  return all;
}

}  // namespace

class SlidingEngine::State {
 public:
  State(backend::Backend& backend, const model::Graph& graph,
        const model::Normalisation& normalisation, const model::ValueSource& weights)
      : backend_(backend),
        given_(graph),
        folded_(graph, options_),
        last_(last_shared_node(folded_.graph())),
        window_(graph.nodes[last_].shape),
        shares_canvases_(tolerates_canvas(graph, last_)),
        normalisation_(with_mean_colour(normalisation)),
        workspace_(backend) {
    for (int index = 0; index < std::ssize(graph.parameters); ++index) {
      weights_.push_back(kept(weights(index)));
    }
    store_.write(mean_name, normalisation_.mean.data(), 3 * sizeof(float));
  }

  void predict(std::span<const Sample> pictures, Windows windows, std::span<float> probabilities) {
    if (probabilities.size() != pictures.size() * given_.classes()) {
      fail("{} pictures need room for {} probabilities each.", pictures.size(), given_.classes());
    }
    if (layouts_.size() > most_layouts) layouts_.clear();
    std::map<std::pair<int, int>, std::vector<int>> by_canvas;
    for (int index = 0; index < std::ssize(pictures); ++index) {
      const Shape canvas = layout_of(pictures[index]).canvas;
      by_canvas[{canvas.height, canvas.width}].push_back(index);
    }
    sums_.assign(probabilities.size(), 0);
    forget_waiting();
    for (const auto& [canvas, members] : by_canvas) {
      Trunk& trunk = trunk_for({canvas.first, canvas.second, 3});
      const size_t passes = divide_up<size_t>(members.size(), trunk.plan.program().batch);
      for (size_t pass = 0; pass < passes; ++pass) {
        const size_t first = members.size() * pass / passes;
        const size_t end = members.size() * (pass + 1) / passes;
        convolve(trunk, pictures, std::span(members).subspan(first, end - first), windows);
      }
    }
    classify_waiting();
    std::ranges::transform(sums_, probabilities.begin(),
                           [](double sum) { return static_cast<float>(sum); });
  }

  int plans_made = 0;

 private:
  struct Trunk {
    Trunk(backend::Backend& backend, ProgramBuilder program, std::vector<Shape> sizes)
        : shapes(std::move(sizes)), plan(backend, std::move(program), true) {}

    std::vector<Shape> shapes;  ///< by node
    Plan plan;
  };

  /// Windows of one picture, which are classified in one pass. A back end may round them together,
  /// so they do not depend on the other pictures.
  struct Group {
    std::vector<std::array<int32_t, 2>> places;  ///< as CutWindows takes them
    int picture;
    double share;  ///< of each window
  };

  const Layout& layout_of(const Sample& picture) {
    const std::pair size(picture.height, picture.width);
    if (!layouts_.contains(size))
      layouts_[size] = lay_out_picture(given_, last_, {picture.height, picture.width});
    return layouts_[size];
  }

  size_t pixel_bytes() const { return window_.channels * size_of(backend_.activation_type()); }

  backend::Batch batch_of(std::span<const Sample> samples) const {
    return {.samples = samples,
            .whole_size = static_cast<int>(samples.size()),
            .weights_version = version_,
            .constants_version = version_};
  }

  /// The most recently used comes first.
  Trunk& trunk_for(Shape canvas) {
    const auto found =
        std::ranges::find(trunks_, canvas, [](const Trunk& t) { return t.shapes.front(); });
    if (found != trunks_.end()) {
      trunks_.splice(trunks_.begin(), trunks_, found);
      return trunks_.front();
    }
    std::vector<Shape> shapes = shapes_at(given_, last_, canvas);
    const model::Graph graph = trunk_of(folded_.graph(), shapes);
    const Job job{backend_,
                  graph,
                  normalisation_,
                  options_,
                  shares_canvases_ ? Source::canvases : Source::pictures,
                  Sink::map};
    const auto batch =
        static_cast<int>(std::clamp<int64_t>(pixels_at_once / canvas.pixels(), 1, most_canvases));
    ProgramBuilder program = lower_forward(job, batch, false).builder;
    if (const size_t bytes = estimate_bytes(program.program, true);
        bytes > backend_.memory_budget()) {
      refuse(
          "{} needs {} MB for a picture of {} x {}, and {} has {} MB to give; use smaller "
          "--scales.",
          graph.name, bytes >> 20, canvas.height, canvas.width, backend_.device(),
          backend_.memory_budget() >> 20);
    }
    trunks_.emplace_front(backend_, std::move(program), std::move(shapes));
    if (trunks_.size() > most_plans) trunks_.pop_back();
    ++plans_made;
    return trunks_.front();
  }

  void make_head(int64_t pixels) {
    const model::Graph graph = head_of(folded_.graph(), last_);
    const auto batch = static_cast<int>(
        std::clamp<int64_t>(window_elements_at_once / window_.elements(), 1, most_windows));
    const Job job{backend_,        graph,         normalisation_, options_,
                  Source::windows, Sink::softmax, pixels};
    head_.emplace(backend_, lower_forward(job, batch, false).builder, true);
    stored_pixels_ = pixels;
  }

  void ready(Plan& plan) {
    if (plan.bound()) return;
    supply_weights(plan.program());
    workspace_.bind(plan, [&] {
      for (Trunk& trunk : trunks_) trunk.plan.unbind();
      if (head_) head_->unbind();
    });
  }

  void supply_weights(const backend::Program& program) {
    for (int index = 0; index < std::ssize(given_.parameters); ++index) {
      const model::Parameter& parameter = given_.parameters[index];
      const auto lacks = [&](const std::string& name) {
        return find_tensor(program, name) != nullptr && !store_.has(name);
      };
      if (!lacks(parameter.name) && !lacks(copy_name(parameter.name))) continue;
      store_.supply(program, parameter, [&] {
        return folded_.values(index, [&](int other) { return weights_[other]; });
      });
    }
  }

  /// A picture goes in the canvas's upper left corner, which a flip takes from the upper right.
  static Sample place(const Sample& picture, Shape extent, Shape canvas) {
    const int left =
        (extent.width - picture.width) / 2 + (picture.flip ? canvas.width - extent.width : 0);
    const int top = (extent.height - picture.height) / 2;
    return {.pixels = picture.pixels,
            .width = picture.width,
            .height = picture.height,
            .left = static_cast<float>(-left),
            .top = static_cast<float>(-top),
            .flip = picture.flip};
  }

  /// Runs the trunk on some of `pictures`, keeps their maps and lists their windows.
  void convolve(Trunk& trunk, std::span<const Sample> pictures, std::span<const int> members,
                Windows windows) {
    const Shape map = trunk.shapes.back();
    const int64_t pixels = map.pixels() * std::ssize(members);
    if (static_cast<int64_t>(maps_.size() / pixel_bytes()) + pixels > stored_pixels_)
      classify_waiting();
    if (pixels > stored_pixels_)
      make_head(stored_passes * map.pixels() * trunk.plan.program().batch);
    run_trunk(trunk, pictures, members);

    const size_t map_bytes = map.pixels() * pixel_bytes();
    fresh_maps_.resize(members.size() * map_bytes);
    store_.read(output_name, fresh_maps_.data(), fresh_maps_.size());
    for (size_t index = 0; index < members.size(); ++index) {
      const Shape own = layout_of(pictures[members[index]]).shapes.back();
      add_windows(members[index], std::span(fresh_maps_).subspan(index * map_bytes, map_bytes),
                  map.width,
                  corners(windows, own.height - window_.height, own.width - window_.width));
    }
  }

  void run_trunk(Trunk& trunk, std::span<const Sample> pictures, std::span<const int> members) {
    ready(trunk.plan);
    std::vector<Sample> samples;
    std::vector<std::vector<int32_t>> extents(last_ + 1);  // by node
    for (const int picture : members) {
      const std::vector<Shape>& shapes = layout_of(pictures[picture]).shapes;
      for (int node = 0; node <= last_; ++node) {
        extents[node].insert(extents[node].end(), {shapes[node].height, shapes[node].width});
      }
      samples.push_back(place(pictures[picture], shapes.front(), trunk.shapes.front()));
    }
    for (int node = 0; node <= last_; ++node) {
      const std::string name = extents_name(given_.nodes[node].name);
      if (find_tensor(trunk.plan.program(), name) == nullptr) continue;
      store_.write(name, extents[node].data(), std::span(extents[node]).size_bytes());
    }
    trunk.plan.run(batch_of(samples));
  }

  /// Windows wait until they fill a pass, and their `map` with them.
  void add_windows(int picture, std::span<const std::byte> map, int width,
                   const std::vector<std::pair<int, int>>& list) {
    const size_t batch = head_->program().batch;
    const size_t groups = divide_up(list.size(), batch);
    for (size_t index = 0; index < groups; ++index) {
      const size_t first = list.size() * index / groups;
      const size_t end = list.size() * (index + 1) / groups;
      if (waiting_windows_ + end - first > batch) classify_waiting();
      if (index == 0 || maps_.empty()) maps_.insert(maps_.end(), map.begin(), map.end());
      const auto origin = static_cast<int32_t>((maps_.size() - map.size()) / pixel_bytes());
      Group& group = waiting_.emplace_back(
          Group{.picture = picture, .share = 1.0 / static_cast<double>(list.size())});
      for (const auto& [row, column] : std::span(list).subspan(first, end - first))
        group.places.push_back({origin + row * width + column, width});
      waiting_windows_ += end - first;
    }
  }

  void classify_waiting() {
    if (waiting_.empty()) return;
    ready(*head_);
    std::vector<Sample> samples;
    std::vector<std::array<int32_t, 2>> places;
    for (size_t index = 0; index < waiting_.size(); ++index) {
      places.insert(places.end(), waiting_[index].places.begin(), waiting_[index].places.end());
      samples.resize(places.size(), {.draw = index});
    }
    places.resize(head_->program().batch);
    store_.write(input_name, maps_.data(), maps_.size());
    store_.write(places_name, places.data(), std::span(places).size_bytes());
    head_->run(batch_of(samples));

    const size_t classes = given_.classes();
    probabilities_.resize(samples.size() * classes);
    store_.read(probabilities_name, probabilities_.data(), std::span(probabilities_).size_bytes());
    const float* row = probabilities_.data();
    for (const Group& group : waiting_) {
      double* sums = &sums_[group.picture * classes];
      for (size_t window = 0; window < group.places.size(); ++window) {
        for (size_t c = 0; c < classes; ++c) sums[c] += group.share * *row++;
      }
    }
    forget_waiting();
  }

  void forget_waiting() {
    waiting_.clear();
    waiting_windows_ = 0;
    maps_.clear();
  }

  backend::Backend& backend_;
  Options options_;
  model::Graph given_;
  FoldedGraph folded_;
  int last_;  ///< the node whose map the windows are cut from
  Shape window_;
  bool shares_canvases_;
  model::Normalisation normalisation_;
  std::vector<model::Values> weights_;

  uint64_t version_ = fresh_version();
  Workspace workspace_;
  Store& store_ = workspace_.store();
  std::map<std::pair<int, int>, Layout> layouts_;  ///< by the picture's size
  std::list<Trunk> trunks_;
  std::optional<Plan> head_;
  int64_t stored_pixels_ = 0;  ///< that the head can take

  std::vector<std::byte> fresh_maps_;  ///< of the trunk's last pass
  std::vector<std::byte> maps_;        ///< that the waiting windows lie in
  std::vector<Group> waiting_;
  size_t waiting_windows_ = 0;
  std::vector<float> probabilities_;  ///< windows x classes
  std::vector<double> sums_;          ///< pictures x classes
};

SlidingEngine::SlidingEngine(backend::Backend& backend, const model::Graph& graph,
                             const model::Normalisation& normalisation,
                             const model::ValueSource& weights)
    : state_(std::make_unique<State>(backend, graph, normalisation, weights)) {}

SlidingEngine::~SlidingEngine() = default;

void SlidingEngine::predict(std::span<const Sample> pictures, Windows windows,
                            std::span<float> probabilities) {
  state_->predict(pictures, windows, probabilities);
}

int SlidingEngine::plans_made() const { return state_->plans_made; }

}  // namespace rectifier::plan
