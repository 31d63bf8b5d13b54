#include "backend/cuda/cudnn_convolution.h"

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <span>

#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/runtime.h"
#include "base/error.h"

namespace rectifier::backend::cuda {
namespace {

constexpr size_t small_workspace = size_t{256} << 20;
/// It takes any shape, but is slower than our own direct kernel, which takes any too.
constexpr int64_t generic_engine = 0;
constexpr int most_group_calls = 4;

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 256> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  fail("cuDNN {} failed with {} ({}); check that its installation is whole, or use --device cpu.",
       Cudnn::version(), cudnnGetErrorString(status), detail.data());
}

template <class T>
constexpr cudnnBackendAttributeType_t type_of() {
  if constexpr (std::is_same_v<T, int64_t>) return CUDNN_TYPE_INT64;
  if constexpr (std::is_same_v<T, float>) return CUDNN_TYPE_FLOAT;
  if constexpr (std::is_same_v<T, void*>) return CUDNN_TYPE_VOID_PTR;
  if constexpr (std::is_same_v<T, cudnnHandle_t>) return CUDNN_TYPE_HANDLE;
  if constexpr (std::is_same_v<T, cudnnDataType_t>) return CUDNN_TYPE_DATA_TYPE;
  if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>) return CUDNN_TYPE_CONVOLUTION_MODE;
  if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>) return CUDNN_TYPE_HEUR_MODE;
  return CUDNN_TYPE_NUMERICAL_NOTE;
}

/// One of the graph API's objects. It keeps alive those that it was given.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check_cudnn(cudnnBackendCreateDescriptor(type, &made));
    raw_.reset(made, cudnnBackendDestroyDescriptor);
  }

  void* raw() const { return raw_.get(); }

  template <class T>
  Descriptor& set(Name name, std::initializer_list<T> values) {
    check_cudnn(
        cudnnBackendSetAttribute(raw(), name, type_of<T>(), std::ssize(values), values.begin()));
    return *this;
  }

  Descriptor& set(Name name, const Descriptor& part) {
    parts_.insert(parts_.end(), part.parts_.begin(), part.parts_.end());
    parts_.push_back(part.raw_);
    void* value = part.raw();
    check_cudnn(cudnnBackendSetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value));
    return *this;
  }

  /// False if cuDNN does not support what was described.
  bool try_finish() const { return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS; }

  Descriptor& finish() {
    check_cudnn(cudnnBackendFinalize(raw()));
    return *this;
  }

  template <class T>
  std::vector<T> values(Name name, int64_t most) const {
    std::vector<T> found(most);
    int64_t count = 0;
    check_cudnn(cudnnBackendGetAttribute(raw(), name, type_of<T>(), most, &count, found.data()));
    found.resize(std::min(count, most));
    return found;
  }

  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type, int64_t most) const {
    std::vector<Descriptor> found;
    std::vector<void*> raws;
    while (std::ssize(found) < most) raws.push_back(found.emplace_back(type).raw());
    int64_t count = 0;
    check_cudnn(cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
                                         static_cast<void*>(raws.data())));
    found.erase(found.begin() + std::min(count, most), found.end());
    for (Descriptor& part : found) {
      part.parts_ = parts_;
      part.parts_.push_back(raw_);
    }
    return found;
  }

 private:
  std::vector<std::shared_ptr<void>> parts_;
  std::shared_ptr<void> raw_;
};

// The tensors' names within a graph.
constexpr int64_t input_id = 'x';
constexpr int64_t weights_id = 'w';
constexpr int64_t output_id = 'y';

/// What one call computes: the whole pass, or one of its groups.
struct Piece {
  ProductPass pass;
  ElementType type;
  int images;
  int count;  ///< of such calls
};

/// `count` maps or filters in NHWC order, of which a call sees one of `parts` of the channels.
/// cuDNN takes sizes and strides in the order NCHW.
Descriptor tensor(int64_t id, ElementType type, int64_t count, const Shape& shape, int parts) {
  const int64_t channels = shape.channels;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE,
           {type == ElementType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT})
      .set<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS,
                    {count, channels / parts, shape.height, shape.width})
      .set<int64_t>(CUDNN_ATTR_TENSOR_STRIDES,
                    {shape.elements(), 1, shape.width * channels, channels})
      .set<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .finish();
}

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name alpha, beta, convolution, input, weights, output;
};

/// By Pass.
constexpr std::array<OperationNames, 3> operation_names{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
}};

/// All three tensors have one type. The groups follow from the filters' channels.
Descriptor operation_of(const Piece& piece) {
  const auto& [pass, type, images, count] = piece;
  const Product& product = pass.product;
  const Descriptor convolution =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, {CUDNN_DATA_FLOAT})
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, {CUDNN_CROSS_CORRELATION})
          .set<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .set<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {product.pad, product.pad})
          .set<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {product.pad, product.pad})
          .set<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
          .set<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {product.stride, product.stride})
          .finish();
  const Shape filter{product.kernel, product.kernel, product.input.channels / product.groups};
  const OperationNames& names = operation_names.at(static_cast<size_t>(pass.pass));
  return Descriptor(names.type)
      .set(names.input, tensor(input_id, type, images, product.input, count))
      .set(names.weights, tensor(weights_id, type, product.output.channels / count, filter, 1))
      .set(names.output, tensor(output_id, type, images, product.output, count))
      .set(names.convolution, convolution)
      .set(names.alpha, {1.0F})
      .set(names.beta, {0.0F})
      .finish();
}

std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, {mode});
  if (!heuristic.try_finish()) return {};
  return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 64);
}

bool is_exact_enough(const Descriptor& engine, ElementType type) {
  const auto notes = engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) {
    // With fp32 tensors, tensor cores mean TF32.
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && type == ElementType::bf16);
  });
}

/// A bf16 weight gradient goes to the start of the scratch memory, and is widened from there.
Job job_with(const std::shared_ptr<cudnnContext>& handle, const Descriptor& plan,
             const Piece& piece) {
  const ProductPass pass = piece.pass;
  const bool widens = pass.pass == Pass::weight_gradient && piece.type == ElementType::bf16;
  const int64_t weights = pass.product.weight_count();
  const size_t skipped = widens ? round_up<size_t>(weights * size_of(piece.type), 256) : 0;
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    check_cudnn(cudnnSetStream(handle.get(), queue.stream));
    for (int index = 0; index < piece.count; ++index) {
      const auto part = [&](void* whole, int64_t elements) -> void* {
        return static_cast<std::byte*>(whole) +
               elements / piece.count * index * size_of(piece.type);
      };
      void* workspace = static_cast<std::byte*>(frame.scratch) + skipped;
      const Descriptor addresses =
          Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
              .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {input_id, weights_id, output_id})
              .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                   {part(frame.at(pass.input), pass.product.input.channels),
                    part(widens ? frame.scratch : frame.at(pass.weights), weights),
                    part(frame.at(pass.output), pass.product.output.channels)})
              .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, {workspace})
              .finish();
      check_cudnn(cudnnBackendExecute(handle.get(), plan.raw(), addresses.raw()));
    }
    if (widens) widen(queue, frame.scratch, frame.at<float>(pass.weights), weights);
  };
  const int64_t workspace = plan.values<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0);
  return {.enqueue = enqueue, .scratch_bytes = skipped + workspace};
}

struct Search {
  std::shared_ptr<cudnnContext> handle;
  std::string_view wanted;
  size_t most;
  size_t most_scratch;
};

std::vector<Job> find_jobs(const Piece& piece, const Search& search) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation_of(piece))
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, {search.handle.get()});
  if (!graph.try_finish()) return {};

  std::vector<Job> jobs;
  int place = 0;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : suggestions(graph, mode)) {
      const Descriptor engine =
          configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
              .at(0);
      const int64_t number = engine.values<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1).at(0);
      const std::string name = fmt::format("{} {}engine {} (#{})", Cudnn::family,
                                           piece.count > 1 ? "by group, " : "", number, place++);
      if (!name.starts_with(search.wanted) || !is_exact_enough(engine, piece.type) ||
          number == generic_engine) {
        continue;
      }
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, {search.handle.get()})
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!plan.try_finish()) continue;
      Job job = job_with(search.handle, plan, piece);
      job.name = name;
      if (job.scratch_bytes <= search.most_scratch) jobs.push_back(job);
      if (jobs.size() == search.most) return jobs;
    }
    if (!jobs.empty()) break;
  }
  return jobs;
}

}  // namespace

std::string Cudnn::version() { return version_text(cudnnGetVersion()); }

std::vector<Job> Cudnn::jobs(const Program& program, const ProductPass& pass,
                             std::string_view wanted, size_t most) {
  if (!handle_) {
    cudnnHandle_t made = nullptr;
    check_cudnn(cudnnCreate(&made));
    handle_.reset(made, cudnnDestroy);
  }
  // Some engines copy their tensors into another layout first.
  const size_t copies =
      program.bytes(pass.input) + program.bytes(pass.weights) + program.bytes(pass.output);
  const Search search{handle_, wanted, most, small_workspace + copies};
  Piece piece{pass, program.type(pass.input), program.batch, pass.product.groups};

  // Its engines for a few wide groups are slow, so each group is also offered as a convolution.
  std::vector<Job> jobs;
  if (piece.count > 1 && piece.count <= most_group_calls && has_whole_vectors(pass.product)) {
    jobs = find_jobs(piece, search);
  }
  if (most == 1 && !jobs.empty()) return jobs;
  piece.count = 1;
  std::ranges::move(find_jobs(piece, search), std::back_inserter(jobs));
  return jobs;
}

}  // namespace rectifier::backend::cuda
