#include "model/description.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/names.h"
#include "base/overloaded.h"

namespace rectifier::model {
namespace {

constexpr double largest_number = 1e6;
constexpr size_t longest_name = 200;

struct NamedActivation {
  std::string_view name;
  Activation activation;
};

constexpr std::array<NamedActivation, 7> activations{{
    {"relu", {ActivationKind::relu}},
    {"leaky-relu", {ActivationKind::leaky_relu, 0.01F}},
    {"prelu", {ActivationKind::prelu, 0.25F}},
    {"prelu-shared", {ActivationKind::prelu, 0.25F, true}},
    {"tanh", {ActivationKind::tanh}},
    {"sigmoid", {ActivationKind::sigmoid}},
    {"none", {ActivationKind::identity}},
}};

/// `names`, then the activations'.
std::vector<std::string> with_activation_names(std::vector<std::string> names = {}) {
  for (const NamedActivation& entry : activations) names.emplace_back(entry.name);
  return names;
}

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

Activation read_slope(TomlTable& table, Activation activation) {
  if (activation.has_slope()) {
    activation.slope = read_float(table, "slope", -largest_number).value_or(activation.slope);
  }
  return activation;
}

Activation read_activation(TomlTable& table, const Activation& fallback) {
  return read_slope(table, read_parsed(table, "activation", parse_activation, fallback));
}

/// One entry of `layers`, at one of its repeats.
class Entry {
 public:
  Entry(TomlTable table, int repeat, int repeats)
      : table_(std::move(table)), repeat_(repeat), repeats_(repeats) {}

  Layer read(const std::string& type) {
    if (type == "conv") {
      return Convolution{count("channels", limits::channels), count("kernel", limits::kernel),
                         count("stride", limits::kernel, 1), pad(),
                         count("groups", limits::channels, 1)};
    }
    if (type == "local") {
      return LocallyConnected{count("channels", limits::channels), count("kernel", limits::kernel),
                              count("stride", limits::kernel, 1), pad()};
    }
    if (type == "fc") return FullyConnected{count("units", limits::channels)};
    if (type == "max-pool") return pool(PoolKind::max, Pool::max_size);
    if (type == "avg-pool") return pool(PoolKind::average, limits::kernel);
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

  int pad() { return cycled("pad", 0, limits::kernel).value_or(0); }

  Pool pool(PoolKind kind, int largest) {
    const int size = count("size", largest);
    return {kind, size, count("stride", limits::kernel, size),
            table_.boolean("round_up").value_or(false)};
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
  std::string missing_;
};

/// Spells the entries of `layers` out, with the network's defaults and names for the nameless.
class LayerList {
 public:
  explicit LayerList(TomlTable& network)
      : learning_(read_learning(network, {})),
        activation_(read_activation(network, {ActivationKind::relu})),
        classes_(static_cast<int>(network.integer("classes", 1, limits::channels).value_or(1000))) {
  }

  void add(TomlTable& table) {
    static const std::vector<std::string> types = with_activation_names(
        {"conv", "local", "fc", "classifier", "max-pool", "avg-pool", "spp", "lrn", "dropout"});
    const std::optional<size_t> type = table.choice("type", types);
    if (!type) refuse("{}: this layer needs a type, such as type = \"conv\".", table.where());
    if (complete_) refuse("{}: the classifier must be the last layer.", table.where());
    if (types[*type] == "classifier") {
      add_classifier(table);
      return;
    }
    const auto repeats = static_cast<int>(table.integer("repeat", 1, limits::nodes).value_or(1));
    for (int repeat = 0; repeat < repeats; ++repeat) add_one(table, types[*type], repeat, repeats);
  }

  std::vector<DescribedLayer> take(const TomlTable& network) {
    if (!complete_) {
      refuse("{}: layers must be a list that ends with {{ type = \"classifier\" }}.",
             network.where("layers"));
    }
    return std::move(layers_);
  }

 private:
  /// The limits keep `repeat` from making a short file large.
  void push(const TomlTable& table, DescribedLayer layer) {
    if (std::ssize(layers_) >= limits::nodes) {
      refuse("{}: the network has more than {} layers, the limit.", table.where(), limits::nodes);
    }
    if (layer.name.empty() || layer.name.size() > longest_name) {
      refuse("{}: a layer's name must have 1 to {} bytes.", table.where("name"), longest_name);
    }
    layers_.push_back(std::move(layer));
  }

  void add_classifier(TomlTable& table) {
    push(table, {table.text("name").value_or("classifier"), FullyConnected{classes_},
                 read_learning(table, learning_)});
    table.finish();
    complete_ = true;
  }

  void add_one(TomlTable& table, const std::string& type, int repeat, int repeats) {
    std::string name = type.ends_with("-pool") ? "pool" : type;
    name += std::to_string(++counts_[name]);
    if (const auto given = table.text("name")) {
      name = repeats > 1 ? fmt::format("{}_{}", *given, repeat + 1) : *given;
    }
    Entry entry(table, repeat, repeats);
    push(table, {name, entry.read(type), learning_});
    if (type == "conv" || type == "local" || type == "fc") {
      const Learning learning = layers_.back().learning = read_learning(table, learning_);
      push(table, {name + "_act", read_activation(table, activation_), learning});
      if (const auto rate = table.number("dropout", 0, 1)) {
        push(table, {name + "_dropout", Dropout{static_cast<float>(*rate)}, {}});
      }
    } else if (type.starts_with("prelu")) {
      float& factor = layers_.back().learning.rate_factor;
      factor = read_float(table, "rate_factor").value_or(factor);
    }
    entry.finish();
  }

  Learning learning_;
  Activation activation_;
  int classes_;
  bool complete_ = false;
  std::map<std::string, int> counts_;
  std::vector<DescribedLayer> layers_;
};

}  // namespace

Size parse_size(std::string_view text) {
  const auto side = [&](std::string_view digits) {
    int value = 0;
    const char* end = std::to_address(digits.end());
    const auto result = std::from_chars(std::to_address(digits.begin()), end, value);
    if (result.ptr != end || value < 1 || value > limits::side) {
      refuse("'{}' is not a size; give 1 to {} pixels, as in 224, or height x width, as in 96x128.",
             text, limits::side);
    }
    return value;
  };
  const size_t cross = text.find_first_of("xX");
  if (cross == std::string_view::npos) return {side(text), side(text)};
  return {side(text.substr(0, cross)), side(text.substr(cross + 1))};
}

Activation parse_activation(std::string_view name) {
  return activations[index_of_name(name, with_activation_names(), "activation")].activation;
}

std::string name_of(const Activation& activation) {
  const bool shared = activation.shared && activation.kind == ActivationKind::prelu;
  const auto same = [&](const NamedActivation& entry) {
    return entry.activation.kind == activation.kind && entry.activation.shared == shared;
  };
  return std::string(std::ranges::find_if(activations, same)->name);
}

std::string type_name(const Layer& layer) {
  return std::visit<std::string>(
      Overloaded{
          [](const Input&) { return "input"; },
          [](const Convolution&) { return "conv"; },
          [](const LocallyConnected&) { return "local"; },
          [](const FullyConnected&) { return "fc"; },
          [](const Activation& activation) { return name_of(activation); },
          [](const Lrn&) { return "lrn"; },
          [](const Pool& pool) { return pool.kind == PoolKind::max ? "max-pool" : "avg-pool"; },
          [](const Spp&) { return "spp"; },
          [](const Dropout&) { return "dropout"; },
      },
      layer);
}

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
