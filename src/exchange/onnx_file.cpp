#include "exchange/onnx_file.h"

#include <onnx.upb.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <new>
#include <span>
#include <upb/mem/arena.hpp>

#include "base/files.h"

namespace rectifier::exchange::onnx {
namespace {

namespace fs = std::filesystem;

/// ONNX's numbers for the kinds of attribute.
enum class Kind : int32_t { real = 1, integer = 2, text = 3, tensor = 4, reals = 6, integers = 7 };

constexpr int32_t external_location = 1;
constexpr int64_t ir_version = 8;
constexpr size_t largest_message = INT_MAX;  // protobuf's own limit
constexpr size_t most_dimensions = 32;

std::string text_of(upb_StringView view) { return {view.data, view.data + view.size}; }
upb_StringView view_of(std::string_view text) { return {text.data(), text.size()}; }

/// A repeated field.
template <class Message, class Item>
std::span<const Item> items(const Message* message, const Item* (*field)(const Message*, size_t*)) {
  size_t count = 0;
  const Item* first = field(message, &count);
  return {first, count};
}

template <class Item>
std::vector<Item> copy_of(std::span<const Item> items) {
  return {items.begin(), items.end()};
}

model::Metadata metadata_of(std::span<const onnx_Entry* const> entries) {
  model::Metadata metadata;
  for (const onnx_Entry* entry : entries) {
    metadata[text_of(onnx_Entry_key(entry))] = text_of(onnx_Entry_value(entry));
  }
  return metadata;
}

/// An arena whose small blocks, which hold the graph's structure, are rationed. Two bytes of a file
/// can make a node of a hundred.
class RationedArena : upb_alloc {
 public:
  static constexpr int64_t ration = 128 << 20;

  RationedArena() : upb_alloc{allocate}, arena_(upb_Arena_Init(nullptr, 0, this), upb_Arena_Free) {}
  RationedArena(const RationedArena&) = delete;
  RationedArena& operator=(const RationedArena&) = delete;

  upb_Arena* ptr() const { return arena_.get(); }
  bool exhausted() const { return left_ < 0; }

 private:
  static void* allocate(upb_alloc* own, void* start, size_t before, size_t size, size_t* granted) {
    constexpr size_t largest_small_block = 64 << 10;
    int64_t& left = static_cast<RationedArena*>(own)->left_;
    if (size > 0 && size <= largest_small_block) {
      left -= static_cast<int64_t>(size);
      if (left < 0) return nullptr;
    }
    return upb_alloc_global.func(&upb_alloc_global, start, before, size, granted);
  }

  int64_t left_ = ration;
  std::unique_ptr<upb_Arena, void (*)(upb_Arena*)> arena_;
};

class Reader {
 public:
  explicit Reader(const fs::path& path) : path_(path), held_(std::make_shared<Held>(path)) {}

  File read() {
    const std::string_view bytes = held_->file.text();
    const onnx_Model* stored =
        bytes.size() > largest_message
            ? nullptr
            : onnx_Model_parse_ex(bytes.data(), bytes.size(), nullptr,
                                  kUpb_DecodeOption_AliasString, held_->arena.ptr());
    if (held_->arena.exhausted()) {
      refuse("The graph of {} takes over {} MB without its weights, which is the limit.",
             path_.string(), RationedArena::ration >> 20);
    }
    if (stored == nullptr || !onnx_Model_has_graph(stored)) {
      refuse("{} is neither safetensors nor a whole ONNX model; check the path, or copy it again.",
             path_.string());
    }
    File file{.producer = text_of(onnx_Model_producer_name(stored)),
              .metadata = metadata_of(items(stored, onnx_Model_metadata_props))};
    for (const onnx_OperatorSet* set : items(stored, onnx_Model_opset_import)) {
      if (is_standard(text_of(onnx_OperatorSet_domain(set))))
        file.opset = onnx_OperatorSet_version(set);
    }
    // The operator sets follow the graph, so a file can end after it and still be parsed.
    if (file.opset == 0 && onnx_Model_ir_version(stored) >= 3) damaged("it names no operator set");
    read_graph(onnx_Model_graph(stored), file);
    return file;
  }

 private:
  struct Held {
    explicit Held(const fs::path& path) : file(path) {}
    MappedFile file;
    RationedArena arena;
    std::map<fs::path, MappedFile> externals;
  };

  static bool is_standard(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
  }

  [[noreturn]] void damaged(const std::string& reason) const {
    refuse("{} is damaged ({}); copy it again.", path_.string(), reason);
  }

  void read_graph(const onnx_Graph* graph, File& file) {
    file.name = text_of(onnx_Graph_name(graph));
    const auto nodes = items(graph, onnx_Graph_node);
    const auto constants = items(graph, onnx_Graph_initializer);
    if (std::max(nodes.size(), constants.size()) > File::most_nodes) {
      refuse("{} has more than {} nodes or tensors, the limit.", path_.string(), File::most_nodes);
    }
    for (const onnx_Tensor* tensor : constants) {
      file.constants[text_of(onnx_Tensor_name(tensor))] = read_tensor(tensor);
    }
    for (const onnx_Port* stored : items(graph, onnx_Graph_input)) {
      Port port = read_port(stored);
      if (!file.constants.contains(port.name)) file.inputs.push_back(std::move(port));
    }
    for (const onnx_Port* port : items(graph, onnx_Graph_output))
      file.outputs.push_back(read_port(port));
    for (const onnx_Node* node : nodes) file.nodes.push_back(read_node(node));
  }

  static Port read_port(const onnx_Port* stored) {
    Port port{text_of(onnx_Port_name(stored))};
    const onnx_Type* type = onnx_Port_type(stored);
    const onnx_TensorType* tensor = type != nullptr ? onnx_Type_tensor_type(type) : nullptr;
    const onnx_Shape* shape = tensor != nullptr ? onnx_TensorType_shape(tensor) : nullptr;
    if (shape == nullptr) return port;
    for (const onnx_Dimension* dimension : items(shape, onnx_Shape_dim)) {
      port.dimensions.push_back(std::max(onnx_Dimension_dim_value(dimension), Port::open));
    }
    return port;
  }

  Node read_node(const onnx_Node* stored) {
    Node node{.type = text_of(onnx_Node_op_type(stored)), .name = text_of(onnx_Node_name(stored))};
    if (const std::string domain = text_of(onnx_Node_domain(stored)); !is_standard(domain)) {
      node.type = domain + "." + node.type;
    }
    for (const upb_StringView name : items(stored, onnx_Node_input))
      node.inputs.push_back(text_of(name));
    for (const upb_StringView name : items(stored, onnx_Node_output))
      node.outputs.push_back(text_of(name));
    for (const onnx_Attribute* attribute : items(stored, onnx_Node_attribute)) {
      node.attributes[text_of(onnx_Attribute_name(attribute))] = read_attribute(attribute);
    }
    return node;
  }

  Attribute read_attribute(const onnx_Attribute* stored) {
    const auto kind = static_cast<Kind>(onnx_Attribute_type(stored));
    if (onnx_Attribute_has_t(stored)) return read_tensor(onnx_Attribute_t(stored));
    if (kind == Kind::real || onnx_Attribute_has_f(stored)) return onnx_Attribute_f(stored);
    if (kind == Kind::integer || onnx_Attribute_has_i(stored)) return onnx_Attribute_i(stored);
    if (kind == Kind::text || onnx_Attribute_has_s(stored))
      return text_of(onnx_Attribute_s(stored));
    if (kind == Kind::reals) return copy_of(items(stored, onnx_Attribute_floats));
    return copy_of(items(stored, onnx_Attribute_ints));
  }

  /// Other tools' files must not make us read whatever they point at.
  std::span<const std::byte> external_bytes(const onnx_Tensor* stored, size_t usual_length) {
    model::Metadata entries = metadata_of(items(stored, onnx_Tensor_external_data));
    const fs::path folder = fs::canonical(fs::absolute(path_).parent_path());
    const fs::path location = entries["location"];
    std::error_code unreadable;
    const fs::path path = fs::weakly_canonical(folder / location, unreadable);
    if (unreadable || location.is_absolute() ||
        std::ranges::mismatch(folder, path).in1 != folder.end()) {
      refuse(
          "{} keeps weights in {}, outside its folder; put a copy of that file beside it, or "
          "export it as one file.",
          path_.string(), location.string());
    }
    const auto number = [&](const char* key, size_t value) {
      const std::string& text = entries[key];
      std::from_chars(text.data(), text.data() + text.size(), value);
      return value;
    };
    const std::span<const std::byte> bytes =
        held_->externals.try_emplace(path, path).first->second.bytes();
    const size_t offset = number("offset", 0);
    const size_t length = number("length", usual_length);
    if (offset > bytes.size() || length > bytes.size() - offset) {
      refuse("{} is cut short; copy it again.", path.string());
    }
    return bytes.subspan(offset, length);
  }

  /// Without raw bytes, each type has its field. 16-bit numbers take 32 bits each there.
  static void read_typed_field(const onnx_Tensor* stored, Tensor& tensor) {
    const auto field = [&](auto getter) { return std::as_bytes(items(stored, getter)); };
    if (tensor.type == DataType::f32) tensor.bytes = field(onnx_Tensor_float_data);
    if (tensor.type == DataType::f64) tensor.bytes = field(onnx_Tensor_double_data);
    if (tensor.type == DataType::i32 || size_of(tensor.type) == 0) {
      tensor.bytes = field(onnx_Tensor_int32_data);
    }
    if (tensor.type == DataType::i64) tensor.bytes = field(onnx_Tensor_int64_data);
    if (size_of(tensor.type) != sizeof(uint16_t)) return;
    const auto wide = items(stored, onnx_Tensor_int32_data);
    const auto narrow = std::make_shared<const std::vector<uint16_t>>(wide.begin(), wide.end());
    tensor.bytes = std::as_bytes(std::span(*narrow));
    tensor.owner = narrow;
  }

  Tensor read_tensor(const onnx_Tensor* stored) {
    Tensor tensor{.dimensions = copy_of(items(stored, onnx_Tensor_dims)),
                  .type = static_cast<DataType>(onnx_Tensor_data_type(stored)),
                  .owner = held_};
    const int64_t elements = elements_of(tensor.dimensions);
    const size_t length = std::max<int64_t>(elements, 0) * size_of(tensor.type);
    if (onnx_Tensor_data_location(stored) == external_location) {
      tensor.bytes = external_bytes(stored, length);
    } else if (const upb_StringView raw = onnx_Tensor_raw_data(stored); raw.size > 0) {
      tensor.bytes = std::as_bytes(std::span(raw.data, raw.size));
    } else {
      read_typed_field(stored, tensor);
    }
    if (elements < 0 || tensor.dimensions.size() > most_dimensions ||
        (size_of(tensor.type) > 0 && tensor.bytes.size() != length)) {
      damaged(
          fmt::format("tensor {:.200} does not fill its shape", text_of(onnx_Tensor_name(stored))));
    }
    return tensor;
  }

  fs::path path_;
  std::shared_ptr<Held> held_;
};

/// The messages look at the File's text and tensors, and copy nothing.
class Writer {
 public:
  std::string_view encode(const File& file) {
    onnx_Model* stored = onnx_Model_new(arena());
    onnx_Model_set_ir_version(stored, ir_version);
    onnx_Model_set_producer_name(stored, view_of(file.producer));
    onnx_Model_set_doc_string(stored, view_of(file.description));
    onnx_OperatorSet* set = onnx_Model_add_opset_import(stored, arena());
    onnx_OperatorSet_set_domain(set, view_of(""));
    onnx_OperatorSet_set_version(set, file.opset);
    for (const auto& [key, value] : file.metadata) {
      onnx_Entry* entry = onnx_Model_add_metadata_props(stored, arena());
      onnx_Entry_set_key(entry, view_of(key));
      onnx_Entry_set_value(entry, view_of(value));
    }
    fill(onnx_Model_mutable_graph(stored, arena()), file);
    size_t size = 0;
    const char* bytes = onnx_Model_serialize(stored, arena(), &size);
    if (bytes == nullptr) throw std::bad_alloc();
    return {bytes, size};
  }

 private:
  upb_Arena* arena() const { return arena_.ptr(); }

  void fill(onnx_Graph* graph, const File& file) {
    onnx_Graph_set_name(graph, view_of(file.name));
    for (const Port& port : file.inputs) fill(onnx_Graph_add_input(graph, arena()), port);
    for (const Port& port : file.outputs) fill(onnx_Graph_add_output(graph, arena()), port);
    for (const Node& node : file.nodes) fill(onnx_Graph_add_node(graph, arena()), node);
    for (const auto& [name, tensor] : file.constants) {
      onnx_Tensor* stored = onnx_Graph_add_initializer(graph, arena());
      onnx_Tensor_set_name(stored, view_of(name));
      onnx_Tensor_set_data_type(stored, static_cast<int32_t>(tensor.type));
      for (const int64_t dimension : tensor.dimensions)
        onnx_Tensor_add_dims(stored, dimension, arena());
      onnx_Tensor_set_raw_data(
          stored, {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()});
    }
  }

  void fill(onnx_Port* stored, const Port& port) {
    onnx_Port_set_name(stored, view_of(port.name));
    onnx_TensorType* type =
        onnx_Type_mutable_tensor_type(onnx_Port_mutable_type(stored, arena()), arena());
    onnx_TensorType_set_elem_type(type, static_cast<int32_t>(DataType::f32));
    onnx_Shape* shape = onnx_TensorType_mutable_shape(type, arena());
    for (const int64_t length : port.dimensions) {
      onnx_Dimension* dimension = onnx_Shape_add_dim(shape, arena());
      if (length == Port::open) {
        onnx_Dimension_set_dim_param(dimension, view_of("N"));
      } else {
        onnx_Dimension_set_dim_value(dimension, length);
      }
    }
  }

  void fill(onnx_Node* stored, const Node& node) {
    onnx_Node_set_op_type(stored, view_of(node.type));
    onnx_Node_set_name(stored, view_of(node.name));
    for (const std::string& name : node.inputs) onnx_Node_add_input(stored, view_of(name), arena());
    for (const std::string& name : node.outputs)
      onnx_Node_add_output(stored, view_of(name), arena());
    for (const auto& [name, value] : node.attributes) {
      onnx_Attribute* attribute = onnx_Node_add_attribute(stored, arena());
      onnx_Attribute_set_name(attribute, view_of(name));
      onnx_Attribute_set_type(attribute, static_cast<int32_t>(fill(attribute, value)));
    }
  }

  Kind fill(onnx_Attribute* stored, const Attribute& value) {
    if (const auto* real = std::get_if<float>(&value)) {
      onnx_Attribute_set_f(stored, *real);
      return Kind::real;
    }
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      onnx_Attribute_set_i(stored, *integer);
      return Kind::integer;
    }
    for (const int64_t item : std::get<Integers>(value))
      onnx_Attribute_add_ints(stored, item, arena());
    return Kind::integers;
  }

  upb::Arena arena_;
};

}  // namespace

File read_file(const fs::path& path) { return Reader(path).read(); }

void write_file(const fs::path& path, const File& file) {
  const auto check = [&](size_t bytes) {
    if (bytes <= largest_message) return;
    refuse("{} would pass 2 GB, the limit for an ONNX file; train a narrower network.",
           path.string());
  };
  size_t bytes = 0;
  for (const auto& [name, tensor] : file.constants) bytes += tensor.bytes.size();
  check(bytes);
  Writer writer;
  const std::string_view encoded = writer.encode(file);
  check(encoded.size());
  rectifier::write_file(path, encoded);
}

}  // namespace rectifier::exchange::onnx
