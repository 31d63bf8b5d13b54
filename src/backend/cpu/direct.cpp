#include "backend/cpu/direct.h"

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "base/memory.h"

namespace rectifier::backend::cpu {
namespace {

using Description = dnnl::memory::desc;
using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;

class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit PoolAdapter(ThreadPool& pool) : pool_(pool) {}

  int get_num_threads() const override { return pool_.size(); }
  bool get_in_parallel() const override { return ThreadPool::inside(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    pool_.parallel_for(
        count, [&](int64_t index, int /*worker*/) { body(static_cast<int>(index), count); });
  }

 private:
  ThreadPool& pool_;
};

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

Description map_description(const Shape& shape, int images, Type type) {
  return {{images, shape.channels, shape.height, shape.width}, type, Tag::nhwc};
}

dnnl::memory::dims weight_sizes(const Product& product) {
  dnnl::memory::dims sizes{product.output.channels / product.groups,
                           product.input.channels / product.groups, product.kernel, product.kernel};
  if (product.groups > 1) sizes.insert(sizes.begin(), product.groups);
  return sizes;
}

/// The shapes on which a kernel of oneDNN 3.13 gives a wrong weight gradient.
bool spoils_weight_gradient(std::string_view kernel, const Product& product) {
  // It reads scratch memory that it has not written.
  if (kernel.starts_with("jit_bf16:")) return product.output.width == 1;
  // They write past their scratch memory if the channels do not fill a vector.
  return kernel.find("_1x1:") != std::string_view::npos && product.stride > 1 &&
         product.input.channels / product.groups < 16;
}

Description channel_description(const Product& product) {
  return {{1, product.output.channels, 1, 1}, Type::f32, Tag::nhwc};
}

/// A norm's scales and biases come first, as two operands, and then the addend. Without a norm the
/// bias is the convolution's own.
dnnl::post_ops post_operations(const FusedTail& tail, const Product& product,
                               const Description& output) {
  const TailForward& op = *tail.forward;
  dnnl::post_ops steps;
  if (tail.norm != nullptr) {
    steps.append_binary(dnnl::algorithm::binary_mul, channel_description(product));
    steps.append_binary(dnnl::algorithm::binary_add, channel_description(product));
  }
  if (op.addend != no_tensor) steps.append_binary(dnnl::algorithm::binary_add, output);
  const model::Activation& activation = op.tail.activation;
  if (activation.kind != model::ActivationKind::identity) {
    // With a slope of 0 it would take a maximum, which loses NaN. This one makes no denormals.
    const bool leaks = activation.has_slope() && activation.slope != 0;
    steps.append_eltwise(dnnl::algorithm::eltwise_relu, leaks ? activation.slope : 0x1p-100F, 0);
  }
  return steps;
}

/// Maps stay NHWC; the weights take whatever layout suits the primitive.
dnnl::primitive_desc describe_pass(const ProductPass& op, const FusedTail& tail, int images,
                                   Type type) {
  const Product& product = op.product;
  const Description input = map_description(product.input, images, type);
  const Description output = map_description(product.output, images, type);
  const Description weights(weight_sizes(product), type, Tag::any);
  const dnnl::memory::dims strides{product.stride, product.stride};
  const dnnl::memory::dims pad{product.pad, product.pad};
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);

  if (tail.forward != nullptr) attributes.set_post_ops(post_operations(tail, product, output));
  const bool biased = tail.forward != nullptr && tail.norm == nullptr;
  const Description bias =
      biased ? Description({product.output.channels}, Type::f32, Tag::a) : Description();

  dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training,
                                                    direct, input, weights, bias, output, strides,
                                                    pad, pad, attributes);
  if (op.pass == Pass::forward) return forward;
  if (op.pass == Pass::input_gradient) {
    return dnnl::convolution_backward_data::primitive_desc(engine(), direct, input, weights, output,
                                                           strides, pad, pad, forward, attributes);
  }
  dnnl::convolution_backward_weights::primitive_desc learning(
      engine(), direct, input, {weight_sizes(product), Type::f32, Tag::any}, output, strides, pad,
      pad, forward, attributes);
  while (spoils_weight_gradient(learning.impl_info_str(), product)) {
    if (!learning.next_impl()) throw dnnl::error(dnnl_unimplemented, "none that is right");
  }
  return learning;
}

class DirectKernel final : public Kernel {
 public:
  DirectKernel(const Machine& machine, WeightForms& forms, const Program& program,
               const ProductPass& op, const FusedTail& tail)
      : forms_(forms),
        program_(program),
        op_(op),
        tail_(tail),
        keeps_(op.pass != Pass::weight_gradient && KeptWeights::last(program, op.weights)),
        type_(machine.activation_type == ElementType::bf16 ? Type::bf16 : Type::f32),
        adapter_(machine.pool),
        stream_(dnnl::threadpool_interop::make_stream(engine(), &adapter_)),
        plain_weights_(
            {weight_sizes(op.product), Type::f32, op.product.groups > 1 ? Tag::gohwi : Tag::ohwi},
            engine(), nullptr) {
    if (tail.forward != nullptr)
      values_.emplace(machine, tail.forward->tail, tail.norm, program.batch);
    const Variant& planned = variant(program.batch);
    name_ = std::string("oneDNN ") + planned.description.impl_info_str();
    scratch_bytes_ = planned.scratch_bytes;
  }

  std::string name() const override { return name_; }
  size_t operation_count() const override { return 1 + tail_.operation_count(); }
  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const Frame& frame, const Batch& batch) override {
    Variant& current = variant(batch.size());
    if (!current.primitive) compile(current);
    auto* scratch =
        current.own_scratch ? current.own_scratch.get() : static_cast<std::byte*>(frame.scratch);
    current.input.set_data_handle(frame.at(op_.input));
    current.output.set_data_handle(frame.at(values_ ? tail_.forward->output : op_.output));
    current.scratchpad.set_data_handle(scratch);
    plain_weights_.set_data_handle(frame.at(op_.weights));
    if (values_) {
      const Unit unit = values_->load_fixed(frame);
      current.bias.set_data_handle(const_cast<float*>(unit.bias));
      if (current.scales) current.scales.set_data_handle(const_cast<float*>(unit.scales));
      if (current.addend) current.addend.set_data_handle(frame.at(tail_.forward->addend));
    }

    const bool learns = op_.pass == Pass::weight_gradient;
    const auto place_weights = [&](void* memory) {
      current.weights.set_data_handle(memory);
      if (!learns) current.reorder.execute(stream_, plain_weights_, current.weights);
    };
    if (current.kept) {
      current.weights.set_data_handle(current.kept->update(frame, batch, place_weights));
    } else {
      place_weights(scratch + current.weights_offset);
    }
    current.primitive.execute(stream_, current.arguments);
    if (learns) current.reorder.execute(stream_, current.weights, plain_weights_);
  }

 private:
  /// oneDNN compiles for one batch size. A run meets two or three.
  struct Variant {
    dnnl::primitive_desc description;
    Description weights_layout;
    size_t weights_offset = 0;
    size_t scratch_bytes = 0;
    std::shared_ptr<std::byte> own_scratch;  ///< if it needs more than the planned batch does

    dnnl::primitive primitive;
    dnnl::reorder reorder;
    dnnl::memory input, weights, scales, bias, addend, output, scratchpad;
    std::unordered_map<int, dnnl::memory> arguments;
    std::optional<KeptWeights> kept;
  };

  Variant& variant(int images) {
    if (const auto found = variants_.find(images); found != variants_.end()) return found->second;
    dnnl_threadpool_interop_set_max_concurrency(adapter_.get_num_threads());
    Variant made;
    try {
      made.description = describe_pass(op_, tail_, images, type_);
    } catch (const dnnl::error& error) {
      fail("oneDNN has no kernel for {} ({}); try --precision fp32.",
           describe(ProductForward{op_.product}), error.what());
    }
    made.weights_layout = op_.pass == Pass::weight_gradient ? made.description.diff_weights_desc(0)
                                                            : made.description.weights_desc(0);
    made.weights_offset = round_up<size_t>(made.description.scratchpad_desc().get_size(), 256);
    made.scratch_bytes = made.weights_offset + (keeps_ ? 0 : made.weights_layout.get_size());
    if (!variants_.empty() && made.scratch_bytes > scratch_bytes_) {
      made.own_scratch = allocate_pages(made.scratch_bytes);
    }
    if (keeps_) {
      const std::vector<uint8_t> layout = made.weights_layout.get_blob();
      made.kept.emplace(forms_, program_, op_.weights, std::string(layout.begin(), layout.end()),
                        made.weights_layout.get_size());
    }
    return variants_.emplace(images, std::move(made)).first->second;
  }

  void compile(Variant& made) const {
    dnnl_threadpool_interop_set_max_concurrency(adapter_.get_num_threads());
    const dnnl::primitive_desc& description = made.description;
    const bool back = op_.pass == Pass::input_gradient;
    const bool learns = op_.pass == Pass::weight_gradient;
    const bool forward = op_.pass == Pass::forward;
    made.primitive = dnnl::primitive(description);
    made.input = {back ? description.diff_src_desc(0) : description.src_desc(0), engine(), nullptr};
    made.output = {forward ? description.dst_desc(0) : description.diff_dst_desc(0), engine(),
                   nullptr};
    made.scratchpad = {description.scratchpad_desc(), engine(), nullptr};
    made.weights = {made.weights_layout, engine(), nullptr};
    made.reorder = learns ? dnnl::reorder(made.weights, plain_weights_)
                          : dnnl::reorder(plain_weights_, made.weights);
    made.arguments = {{back ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, made.input},
                      {learns ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, made.weights},
                      {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, made.output},
                      {DNNL_ARG_SCRATCHPAD, made.scratchpad}};
    if (values_) add_tail_arguments(made);
  }

  void add_tail_arguments(Variant& made) const {
    int step = 0;
    const auto operand = [&](const Description& layout) {
      return made.arguments[DNNL_ARG_ATTR_MULTIPLE_POST_OP(step++) | DNNL_ARG_SRC_1] = {
                 layout, engine(), nullptr};
    };
    if (tail_.norm != nullptr) {
      made.scales = operand(channel_description(op_.product));
      made.bias = operand(channel_description(op_.product));
    } else {
      made.arguments[DNNL_ARG_BIAS] =
          made.bias = {made.description.weights_desc(1), engine(), nullptr};
    }
    if (tail_.forward->addend != no_tensor) made.addend = operand(made.description.dst_desc(0));
  }

  WeightForms& forms_;
  const Program& program_;
  ProductPass op_;
  FusedTail tail_;
  std::optional<NormedUnitValues> values_;
  bool keeps_;  ///< the reordered weights
  Type type_;
  PoolAdapter adapter_;
  dnnl::stream stream_;
  dnnl::memory plain_weights_;
  std::map<int, Variant> variants_;
  std::string name_;
  size_t scratch_bytes_ = 0;
};

}  // namespace

DirectAbilities direct_abilities() {
  const auto isa = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  const auto has = [isa](dnnl::cpu_isa wanted) {
    return (isa & static_cast<unsigned>(wanted)) == static_cast<unsigned>(wanted);
  };
  return {.lanes = has(dnnl::cpu_isa::avx512_core) ? 16
                   : has(dnnl::cpu_isa::avx)       ? 8
                                                   : 4,
          .bf16 = has(dnnl::cpu_isa::avx512_core_bf16),
          .amx = has(dnnl::cpu_isa::avx512_core_amx)};
}

void limit_direct(Isa isa) {
  if (isa == Isa::avx512_bf16) return;
  dnnl::set_max_cpu_isa(isa == Isa::avx512 ? dnnl::cpu_isa::avx512_core_vnni
                        : isa == Isa::avx2 ? dnnl::cpu_isa::avx2
                                           : dnnl::cpu_isa::sse41);
}

bool direct_fuses(const Tail& tail) {
  using enum model::ActivationKind;
  const model::ActivationKind kind = tail.activation.kind;
  return tail.elementwise() && (kind == identity || kind == relu || kind == leaky_relu);
}

KernelPointer make_direct(const Machine& machine, WeightForms& forms, const Program& program,
                          const ProductPass& op, const FusedTail& tail) {
  return std::make_unique<DirectKernel>(machine, forms, program, op, tail);
}

}  // namespace rectifier::backend::cpu
