#include "backend/cuda/cublas_dense.h"

#include <cublasLt.h>

#include <array>

#include "backend/cuda/runtime.h"
#include "base/error.h"

namespace rectifier::backend::cuda {
namespace {

constexpr uint64_t most_workspace = uint64_t{32} << 20;
constexpr int most_suggestions = 8;

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLASLt {} failed with {}; check that its installation is whole, or use --device cpu.",
       Cublas::version(), cublasLtGetStatusName(status));
}

/// A tensor as cuBLAS sees it: our rows are its columns.
struct Matrix {
  TensorId tensor;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout;

  Matrix(const Program& program, TensorId id, int64_t rows, int64_t columns) : tensor(id) {
    const cudaDataType type = program.type(id) == ElementType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
    cublasLtMatrixLayout_t made = nullptr;
    check_cublas(cublasLtMatrixLayoutCreate(&made, type, columns, rows, columns));
    layout.reset(made, cublasLtMatrixLayoutDestroy);
  }
};

/// result = left * right, either of them perhaps transposed.
struct Multiplication {
  Matrix left;
  Matrix right;
  Matrix result;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> description;

  Multiplication(Matrix a, cublasOperation_t turn_a, Matrix b, cublasOperation_t turn_b, Matrix c)
      : left(std::move(a)), right(std::move(b)), result(std::move(c)) {
    cublasLtMatmulDesc_t made = nullptr;
    check_cublas(cublasLtMatmulDescCreate(&made, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    description.reset(made, cublasLtMatmulDescDestroy);
    check_cublas(
        cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_TRANSA, &turn_a, sizeof turn_a));
    check_cublas(
        cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_TRANSB, &turn_b, sizeof turn_b));
  }
};

Multiplication multiplication_of(const Program& program, const ProductPass& pass) {
  const int inputs = pass.product.input.channels;
  const int outputs = pass.product.output.channels;
  const int64_t rows = program.batch * pass.product.input.pixels();
  const Matrix x(program, pass.input, rows, inputs);
  const Matrix w(program, pass.weights, outputs, inputs);
  const Matrix y(program, pass.output, rows, outputs);
  if (pass.pass == Pass::forward) return {w, CUBLAS_OP_T, x, CUBLAS_OP_N, y};
  if (pass.pass == Pass::input_gradient) return {w, CUBLAS_OP_N, y, CUBLAS_OP_N, x};
  return {x, CUBLAS_OP_N, y, CUBLAS_OP_T, w};
}

std::vector<cublasLtMatmulHeuristicResult_t> suggestions(cublasLtHandle_t handle,
                                                         const Multiplication& product) {
  cublasLtMatmulPreference_t made = nullptr;
  check_cublas(cublasLtMatmulPreferenceCreate(&made));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(made);
  const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  check_cublas(cublasLtMatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                    &most_workspace, sizeof most_workspace));
  check_cublas(cublasLtMatmulPreferenceSetAttribute(
      made, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions));
  std::vector<cublasLtMatmulHeuristicResult_t> found(most_suggestions);
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, product.description.get(), product.left.layout.get(), product.right.layout.get(),
      product.result.layout.get(), product.result.layout.get(), made, most_suggestions,
      found.data(), &count);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_cublas(status);
  found.resize(count);
  return found;
}

}  // namespace

std::string Cublas::version() { return version_text(cublasLtGetVersion()); }

bool Cublas::takes(const Product& product) {
  return product.kind != ProductKind::local && product.kernel == 1 && product.stride == 1 &&
         product.pad == 0 && product.groups == 1;
}

std::vector<Job> Cublas::jobs(const Program& program, const ProductPass& pass,
                              std::string_view wanted, size_t most) {
  if (!handle_) {
    cublasLtHandle_t made = nullptr;
    check_cublas(cublasLtCreate(&made));
    handle_.reset(made, cublasLtDestroy);
  }
  const Multiplication product = multiplication_of(program, pass);
  std::vector<Job> jobs;
  int place = 0;
  for (const auto& suggestion : suggestions(handle_.get(), product)) {
    const std::string name = fmt::format("{} #{}", family, place++);
    if (!name.starts_with(wanted) || jobs.size() == most) continue;
    const auto enqueue = [=, handle = handle_](const Queue& queue, const Frame& frame) {
      const float one = 1;
      const float zero = 0;
      void* result = frame.at(product.result.tensor);
      check_cublas(cublasLtMatmul(
          handle.get(), product.description.get(), &one, frame.at(product.left.tensor),
          product.left.layout.get(), frame.at(product.right.tensor), product.right.layout.get(),
          &zero, result, product.result.layout.get(), result, product.result.layout.get(),
          &suggestion.algo, frame.scratch, suggestion.workspaceSize, queue.stream));
    };
    jobs.push_back({name, enqueue, suggestion.workspaceSize});
  }
  return jobs;
}

}  // namespace rectifier::backend::cuda
