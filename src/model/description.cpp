#include "model/description.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "model/layer_names.h"

namespace rectifier::model {
namespace {

constexpr double largest_number = 1e6;
constexpr size_t longest_name = 200;

std::optional<float> read_float(TomlTable& table, std::string_view key, double least = 0) {
  const std::optional<double> value = table.number(key, least, largest_number);
  return value ? std::optional(static_cast<float>(*value)) : std::nullopt;
}

/// Reads a key through `parse`, and adds the key's place to a refusal.
template <class Value>
Value read_parsed(TomlTable& table, std::string_view key, Value (*parse)(std::string_view),
                  const Value& fallback) {
  const std::optional<std::string> text = table.text_or_number(key);
  try {
    return text ? parse(*text) : fallback;
  } catch (const InputError& error) {
    refuse("{}: {}", table.where(key), error.what());
  }
}

Learning read_learning(TomlTable& table, Learning learning) {
  learning.init = read_parsed(table, "init", parse_initialisation, learning.init);
  learning.bias = read_float(table, "bias", -largest_number).value_or(learning.bias);
  learning.rate_factor = read_float(table, "rate_factor").value_or(learning.rate_factor);
  if (const auto value = read_float(table, "bias_rate_factor")) learning.bias_rate_factor = value;
  if (const auto value = read_float(table, "decay")) learning.decay = value;
  if (const auto value = read_float(table, "bias_decay")) learning.bias_decay = value;
  return learning;
}

Learning read_scaling(TomlTable& table, Learning learning) {
  learning.scale = read_float(table, "scale", -largest_number).value_or(learning.scale);
  if (const auto value = read_float(table, "scale_rate_factor")) learning.scale_rate_factor = value;
  if (const auto value = read_float(table, "scale_decay")) learning.scale_decay = value;
  if (const auto value = table.boolean("frozen_statistics")) learning.frozen_statistics = value;
  return learning;
}

BatchNorm read_norm(TomlTable& table, const BatchNorm& usual) {
  return {read_float(table, "epsilon").value_or(usual.epsilon),
          static_cast<float>(table.number("momentum", 0, 1).value_or(usual.momentum))};
}

Activation read_slope(TomlTable& table, Activation activation) {
  if (activation.has_slope()) {
    activation.slope = read_float(table, "slope", -largest_number).value_or(activation.slope);
  }
  return activation;
}

Activation read_activation(TomlTable& table, const Activation& fallback) {
  return read_slope(table, read_parsed(table, "activation", parse_activation, fallback));
}

int stride_of(const Layer& any) {
  return std::visit(
      [](const auto& layer) {
        if constexpr (requires { layer.stride; }) return layer.stride;
        return 1;
      },
      any);
}

/// One entry of `layers`, at one of its repeats.
class Entry {
 public:
  /// Unless `strided`, every stride is 1.
  Entry(TomlTable table, int repeat, int repeats, bool strided)
      : table_(std::move(table)), repeat_(repeat), repeats_(repeats), strided_(strided) {}

  Layer read(const std::string& type) {
    if (type == "conv") {
      return Convolution{count("channels", limits::channels), count("kernel", limits::kernel),
                         stride(1), pad(), count("groups", limits::channels, 1)};
    }
    if (type == "local") {
      return LocallyConnected{count("channels", limits::channels), count("kernel", limits::kernel),
                              stride(1), pad()};
    }
    if (type == "fc") return FullyConnected{count("units", limits::channels)};
    if (type == "max-pool") return pool(PoolKind::max, Pool::max_size);
    if (type == "avg-pool") return pool(PoolKind::average, limits::kernel);
    if (type == "global-max-pool") return GlobalPool{PoolKind::max};
    if (type == "global-avg-pool") return GlobalPool{PoolKind::average};
    if (type == "batch-norm") return BatchNorm{};
    if (type == "add") return Add{};
    if (type == "lrn") return lrn();
    if (type == "spp") return spp();
    if (type == "dropout") {
      return Dropout{static_cast<float>(table_.number("rate", 0, 1).value_or(Dropout{}.rate)),
                     table_.boolean("rescale").value_or(true)};
    }
    return read_slope(table_, parse_activation(type));
  }

  /// A misspelt key also leaves one missing, and the misspelling is the more useful news.
  void finish() const {
    table_.finish();
    if (!missing_.empty()) refuse("{}: this layer needs the key {}.", table_.where(), missing_);
  }

 private:
  /// A whole number, or a list of them that the repeats take in turn.
  std::optional<int> cycled(std::string_view key, int least, int most) {
    const auto values = table_.integers(key, least, most);
    if (!values) return std::nullopt;
    if (std::ssize(*values) > repeats_) {
      refuse("{}: {} lists {} values for {} repeat(s); give one value, or raise repeat.",
             table_.where(key), key, values->size(), repeats_);
    }
    return static_cast<int>((*values)[repeat_ % values->size()]);
  }

  int count(std::string_view key, int most, std::optional<int> fallback = std::nullopt) {
    if (const std::optional<int> value = cycled(key, 1, most)) return *value;
    if (!fallback) missing_ = key;
    return fallback.value_or(1);
  }

  int stride(int fallback) {
    const int given = count("stride", limits::kernel, fallback);
    return strided_ ? given : 1;
  }

  int pad() { return cycled("pad", 0, limits::kernel).value_or(0); }

  Pool pool(PoolKind kind, int largest) {
    const int size = count("size", largest);
    return {
        kind,         size,
        stride(size), table_.boolean("round_up").value_or(false),
        pad(),        kind == PoolKind::average && table_.boolean("counts_pad").value_or(false)};
  }

  Lrn lrn() {
    const Lrn usual;
    return {count("size", limits::kernel, usual.size),
            read_float(table_, "alpha").value_or(usual.alpha),
            read_float(table_, "beta").value_or(usual.beta),
            read_float(table_, "k").value_or(usual.k), count("groups", limits::channels, 1)};
  }

  Spp spp() {
    const auto levels = table_.integers("levels", 1, limits::spp_bins);
    if (levels) return {{levels->begin(), levels->end()}};
    missing_ = "levels";
    return {};
  }

  TomlTable table_;
  int repeat_;
  int repeats_;
  bool strided_;
  std::string missing_;
};

/// Spells the entries of `layers` out, with the network's defaults and names for the nameless.
class LayerList {
 public:
  explicit LayerList(TomlTable& network)
      : learning_(read_scaling(network, read_learning(network, {}))),
        activation_(read_activation(network, {ActivationKind::relu})),
        normalised_(network.boolean("norm").value_or(false)),
        norm_(read_norm(network, {})),
        classes_(static_cast<int>(network.integer("classes", 1, limits::channels).value_or(1000))) {
  }

  void add(TomlTable& table) {
    const std::string& type = type_of(table);
    if (complete_) refuse("{}: the classifier must be the last layer.", table.where());
    if (type == "classifier") {
      add_classifier(table);
      return;
    }
    const int repeats = repeats_of(table);
    for (int repeat = 0; repeat < repeats; ++repeat) {
      if (type == "residual") {
        add_block(table, repeat, repeats);
      } else {
        add_layer(table, type, repeat, repeats, network_);
      }
    }
  }

  std::vector<DescribedLayer> take(const TomlTable& network) {
    if (!complete_) {
      refuse("{}: layers must be a list that ends with {{ type = \"classifier\" }}.",
             network.where("layers"));
    }
    return std::move(layers_);
  }

 private:
  /// The network's own list of layers, or one of a block's two.
  struct Scope {
    std::string prefix;
    bool strided = true;
    bool before_sum = false;  ///< the entry at hand is the path's last
    bool branch = false;      ///< and the path is not the shortcut
    std::map<std::string, int> counts;
  };

  static const std::string& type_of(TomlTable& table) {
    static const std::vector<std::string> types = with_activation_names(
        {"conv", "local", "fc", "classifier", "max-pool", "avg-pool", "global-max-pool",
         "global-avg-pool", "spp", "lrn", "batch-norm", "dropout", "add", "residual"});
    const std::optional<size_t> type = table.choice("type", types);
    if (!type) refuse("{}: this layer needs a type, such as type = \"conv\".", table.where());
    return types[*type];
  }

  static int repeats_of(TomlTable& table) {
    return static_cast<int>(table.integer("repeat", 1, limits::nodes).value_or(1));
  }

  static std::string name_in(Scope& scope, TomlTable& table, const std::string& stem, int repeat,
                             int repeats) {
    const int number = ++scope.counts[stem];
    const std::optional<std::string> given = table.text("name");
    if (!given) return fmt::format("{}{}{}", scope.prefix, stem, number);
    return scope.prefix + (repeats > 1 ? fmt::format("{}_{}", *given, repeat + 1) : *given);
  }

  int last() const { return static_cast<int>(layers_.size()); }

  /// What the entry's `inputs` name, or else what the entry before it gave.
  std::vector<int> inputs_of(TomlTable& table, const Scope& scope, int repeat = 0) const {
    const auto names = table.texts("inputs");
    if (!names || repeat > 0) return {head_};
    std::vector<int> inputs;
    for (const std::string& name : *names) {
      auto found = outputs_.find(scope.prefix + name);
      if (found == outputs_.end()) found = outputs_.find(name);
      if (found == outputs_.end()) {
        refuse("{}: no layer before this one is named {:.200}; inputs names earlier layers.",
               table.where("inputs"), name);
      }
      inputs.push_back(found->second);
    }
    return inputs;
  }

  /// The limits keep `repeat` from making a short file large.
  void push(const TomlTable& table, DescribedLayer layer) {
    if (std::ssize(layers_) >= limits::nodes) {
      refuse("{}: the network has more than {} layers, the limit.", table.where(), limits::nodes);
    }
    if (layer.name.empty() || layer.name.size() > longest_name) {
      refuse("{}: a layer's name must have 1 to {} bytes.", table.where("name"), longest_name);
    }
    if (layer.inputs.empty()) layer.inputs = {head_};
    channels_.push_back(
        std::visit(Overloaded{[](const Convolution& made) { return made.channels; },
                              [](const LocallyConnected& made) { return made.channels; },
                              [](const FullyConnected& made) { return made.units; },
                              [&](const auto&) { return channels_[layer.inputs.front()]; }},
                   layer.layer));
    layers_.push_back(std::move(layer));
    outputs_[layers_.back().name] = head_ = last();
  }

  void push_activation(TomlTable& table, const std::string& name, const Activation& usual,
                       const Learning& learning) {
    const Activation activation = read_activation(table, usual);
    if (activation.kind != ActivationKind::identity) {
      push(table, {name + "_act", activation, learning});
    }
  }

  /// A branch whose last scale is 0 adds nothing at first, so a deep network starts as a shallow
  /// one. A scale that is frozen, or that a rectifier follows, would never leave 0.
  static Learning norm_learning(TomlTable& table, Learning learning, const Scope& scope) {
    if (!scope.before_sum || !scope.branch) return read_scaling(table, learning);
    const Learning given = read_scaling(table, learning);
    const bool learns = given.scale_rate_factor.value_or(given.rate_factor) > 0;
    const bool linear = read_activation(table, {}).kind == ActivationKind::identity;
    if (learns && linear) learning.scale = 0;
    return read_scaling(table, learning);
  }

  void add_classifier(TomlTable& table) {
    push(table, {table.text("name").value_or("classifier"), FullyConnected{classes_},
                 read_learning(table, learning_), inputs_of(table, network_)});
    table.finish();
    complete_ = true;
  }

  /// A layer with weights, and the normalisation, activation and dropout that its line asks for.
  void add_weighted(TomlTable& table, DescribedLayer weighted, const Scope& scope) {
    const std::string name = weighted.name;
    const Learning learning = weighted.learning = read_learning(table, learning_);
    auto* convolution = std::get_if<Convolution>(&weighted.layer);
    const bool normalised = table.boolean("norm").value_or(normalised_ && convolution != nullptr);
    if (convolution != nullptr) convolution->biased = table.boolean("biased").value_or(!normalised);
    if (normalised) weighted.learning.bias = 0;
    push(table, std::move(weighted));
    if (normalised) {
      push(table, {name + "_norm", read_norm(table, norm_), norm_learning(table, learning, scope)});
    }
    push_activation(table, name, scope.before_sum ? Activation{} : activation_, learning);
    if (const auto rate = table.number("dropout", 0, 1)) {
      push(table, {name + "_dropout", Dropout{static_cast<float>(*rate)}, {}});
    }
  }

  void add_layer(TomlTable& table, const std::string& type, int repeat, int repeats, Scope& scope) {
    std::string stem = type.ends_with("-pool") ? "pool" : type;
    if (type == "batch-norm") stem = "norm";
    const std::string name = name_in(scope, table, stem, repeat, repeats);
    Entry entry(table, repeat, repeats, scope.strided);
    DescribedLayer described{name, entry.read(type), learning_, inputs_of(table, scope, repeat)};
    if (type == "conv" || type == "local" || type == "fc") {
      add_weighted(table, std::move(described), scope);
    } else {
      if (type == "batch-norm") {
        described.layer = read_norm(table, norm_);
        described.learning = norm_learning(table, read_learning(table, learning_), scope);
      } else if (type.starts_with("prelu")) {
        float& factor = described.learning.rate_factor;
        factor = read_float(table, "rate_factor").value_or(factor);
      }
      push(table, described);
      if (type == "batch-norm" || type == "add")
        push_activation(table, name, {}, described.learning);
    }
    outputs_[name] = head_;
    entry.finish();
  }

  /// Adds a block's branch or shortcut, from the node `start`.
  void add_path(std::vector<TomlTable>& entries, int start, Scope scope) {
    head_ = start;
    for (TomlTable& table : entries) {
      const std::string& type = type_of(table);
      if (type == "residual" || type == "classifier") {
        refuse("{}: a block cannot hold a {}; move it out.", table.where(), type);
      }
      const int repeats = repeats_of(table);
      for (int repeat = 0; repeat < repeats; ++repeat) {
        scope.before_sum = &table == &entries.back() && repeat + 1 == repeats;
        add_layer(table, type, repeat, repeats, scope);
      }
    }
  }

  /// Where the branch that ends at `end` changes the shape of `start`, adds the 1 x 1 convolution
  /// that does the same.
  void add_projection(const TomlTable& table, const std::string& name, int start, int end) {
    int stride = 1;
    bool normalised = false;
    for (int node = end; node > start; node = layers_[node - 1].inputs.front()) {
      const Layer& layer = layers_[node - 1].layer;
      stride = std::min(stride * stride_of(layer), limits::kernel + 1);
      normalised |= std::holds_alternative<BatchNorm>(layer);
    }
    head_ = start;
    if (stride == 1 && channels_[start] == channels_[end]) return;
    const Convolution projection{
        .channels = channels_[end], .kernel = 1, .stride = stride, .biased = !normalised};
    push(table, {name + ".shortcut", projection, learning_});
    if (normalised) push(table, {name + ".shortcut_norm", norm_, learning_});
  }

  /// Only a block's first repeat has strides, and the shortcut that it lists.
  void add_block(TomlTable& table, int repeat, int repeats) {
    const std::string name = name_in(network_, table, "block", repeat, repeats);
    const std::vector<int> inputs = inputs_of(table, network_, repeat);
    std::vector<TomlTable> branch = table.tables("layers");
    std::vector<TomlTable> shortcut = table.tables("shortcut");
    read_activation(table, activation_);
    table.finish();
    if (branch.empty() || inputs.size() != 1) {
      refuse("{}: a residual block needs one input, and its branch as layers = [...].",
             table.where());
    }
    add_path(branch, inputs[0], {.prefix = name + ".", .strided = repeat == 0, .branch = true});
    const int end = head_;
    if (repeat == 0 && !shortcut.empty()) {
      add_path(shortcut, inputs[0], {.prefix = name + ".shortcut_"});
    } else {
      add_projection(table, name, inputs[0], end);
    }
    push(table, {name, Add{}, {}, {end, head_}});
    push_activation(table, name, activation_, learning_);
    outputs_[name] = head_;
  }

  Learning learning_;
  Activation activation_;
  bool normalised_;  ///< convolutions are followed by batch normalisation
  BatchNorm norm_;
  int classes_;
  bool complete_ = false;
  Scope network_;
  std::vector<DescribedLayer> layers_;
  int head_ = 0;                  ///< the node that the next layer reads
  std::vector<int> channels_{3};  ///< of each node
  /// The node that a name stands for in `inputs`: the last that its entry made.
  std::map<std::string, int> outputs_{{"input", 0}};
};

}  // namespace

Description read_description(TomlTable table, const std::string& name) {
  Description description{table.text("name").value_or(name),
                          table.text("description").value_or("")};
  description.size = read_parsed(table, "size", parse_size, {224, 224});
  description.frame = read_parsed(table, "frame", parse_size, description.size);
  LayerList layers(table);
  std::vector<TomlTable> entries = table.tables("layers");
  table.finish();
  if (description.frame.height < description.size.height ||
      description.frame.width < description.size.width) {
    refuse("{}: frame must be at least as large as size, which is cropped from it.",
           table.where("frame"));
  }
  for (TomlTable& entry : entries) layers.add(entry);
  description.layers = layers.take(table);
  return description;
}

}  // namespace rectifier::model
