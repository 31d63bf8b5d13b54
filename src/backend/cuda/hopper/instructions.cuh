#pragma once

#include <cuda.h>

#include <cstdint>

// Hopper's barriers, tensor copies and warpgroup products, as PTX defines them. Addresses in shared
// memory are 32-bit.
namespace rectifier::backend::cuda::hopper {

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ int rank_in_cluster() {
  uint32_t rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return static_cast<int>(rank);
}

__device__ __forceinline__ bool elect_one_lane() {
  uint32_t elected;
  asm volatile("{ .reg .pred p;\n elect.sync _|p, 0xFFFFFFFF;\n selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

__device__ __forceinline__ void synchronize_cluster() {
  asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
}

/// A barrier for some of a block's warps.
template <int Threads>
__device__ __forceinline__ void synchronize_warps() {
  asm volatile("bar.sync 1, %0;" ::"n"(Threads) : "memory");
}

template <int Count>
__device__ __forceinline__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ __forceinline__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

/// An mbarrier. A phase ends when its arrivals and its expected bytes have all come.
struct Barrier {
  uint32_t address;

  __device__ void initialise(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }

  static __device__ void publish() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  /// Arrives at the same barrier in another block of the cluster, or in this one.
  __device__ void arrive_in(int rank) const {
    asm volatile(
        "{ .reg .b32 remote;\n mapa.shared::cluster.u32 remote, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address),
        "r"(rank)
        : "memory");
  }

  /// Waits for the end of the phase with that parity. On a new barrier, parity 1 passes at once.
  __device__ void wait(int parity) const {
    uint32_t done;
    do {
      asm volatile(
          "{ .reg .pred p;\n mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
          "selp.u32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(address), "r"(parity)
          : "memory");
    } while (done == 0);
  }
};

/// Copies the pixels under tap (dy, dx) of consecutive windows, from the one whose corner is
/// (image, y, x).
__device__ __forceinline__ void copy_windows(uint32_t to, const CUtensorMap& map, Barrier barrier,
                                             int channel, int x, int y, int image, int dx, int dy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier.address), "r"(channel), "r"(x), "r"(y), "r"(image),
      "h"(static_cast<uint16_t>(dx)), "h"(static_cast<uint16_t>(dy))
      : "memory");
}

/// Copies a box to the same place in each of a cluster's `blocks`.
__device__ __forceinline__ void copy_box(uint32_t to, const CUtensorMap& map, Barrier barrier,
                                         int blocks, int i0, int i1, int i2, int i3) {
  if (blocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
        "l"(&map), "r"(barrier.address), "r"(i0), "r"(i1), "r"(i2), "r"(i3)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(to),
        "l"(&map), "r"(barrier.address), "r"(i0), "r"(i1), "r"(i2), "r"(i3),
        "h"(static_cast<uint16_t>((1 << blocks) - 1))
        : "memory");
  }
}

__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Stores four 8 x 8 matrices of bf16. Each lane gives the address of one row.
__device__ __forceinline__ void store_matrices(uint32_t row, uint32_t m0, uint32_t m1, uint32_t m2,
                                               uint32_t m3) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(m0), "r"(m1), "r"(m2), "r"(m3)
               : "memory");
}

/// Describes an operand made of 128-byte rows with the 128-byte swizzle. Groups of eight rows are
/// 1024 bytes apart. If the rows run along M or N, the next 64 of those are 64 rows further on.
/// The swizzle follows from the address, so an operand may start at any row.
__device__ __forceinline__ uint64_t operand_at(uint32_t address) {
  constexpr uint64_t layout = uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | (8192 / 16) << 16;
  return layout | (address & 0x3FFFF) >> 4;
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int StillRunning>
__device__ __forceinline__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

/// Keeps the compiler from reading sums before the products that make them have been awaited.
template <int Count>
__device__ __forceinline__ void pin(float (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// An instruction names each of its registers, so its text and operands are built by macros.
// clang-format off
#define RECTIFIER_TEXT_24 "%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26"
#define RECTIFIER_TEXT_32 RECTIFIER_TEXT_24 ",%27,%28,%29,%30,%31,%32,%33,%34"
#define RECTIFIER_TEXT_48 RECTIFIER_TEXT_32 ",%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50"
#define RECTIFIER_TEXT_64 RECTIFIER_TEXT_48 ",%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define RECTIFIER_TEXT_96 RECTIFIER_TEXT_64 ",%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82" \
    ",%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define RECTIFIER_TEXT_128 RECTIFIER_TEXT_96 ",%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114" \
    ",%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define RECTIFIER_EIGHT(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
    "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define RECTIFIER_SUMS_24 RECTIFIER_EIGHT(0), RECTIFIER_EIGHT(8), RECTIFIER_EIGHT(16)
#define RECTIFIER_SUMS_32 RECTIFIER_SUMS_24, RECTIFIER_EIGHT(24)
#define RECTIFIER_SUMS_48 RECTIFIER_SUMS_32, RECTIFIER_EIGHT(32), RECTIFIER_EIGHT(40)
#define RECTIFIER_SUMS_64 RECTIFIER_SUMS_48, RECTIFIER_EIGHT(48), RECTIFIER_EIGHT(56)
#define RECTIFIER_SUMS_96 RECTIFIER_SUMS_64, RECTIFIER_EIGHT(64), RECTIFIER_EIGHT(72), RECTIFIER_EIGHT(80), RECTIFIER_EIGHT(88)
#define RECTIFIER_SUMS_128 RECTIFIER_SUMS_96, RECTIFIER_EIGHT(96), RECTIFIER_EIGHT(104), RECTIFIER_EIGHT(112), RECTIFIER_EIGHT(120)

/// sums (64 x N) = a (64 x 16) * b (16 x N), plus the old sums if `add`. A turned operand's rows in
/// memory run along M or N, and the others' along K.
#define RECTIFIER_MULTIPLY(n, count, turned_a, turned_b)                                        \
  template <bool TurnedA, bool TurnedB>                                                         \
  __device__ __forceinline__ void multiply(float (&sums)[count], uint64_t a, uint64_t b,        \
                                           int add) {                                           \
    asm volatile("{ .reg .pred p;\n setp.ne.b32 p, %2, 0;\n"                                    \
                 "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {"                   \
                 RECTIFIER_TEXT_##count "}, %0, %1, p, 1, 1, %" #turned_a ", %" #turned_b "; }" \
                 : "+l"(a), "+l"(b), "+r"(add), RECTIFIER_SUMS_##count                          \
                 : "n"(int{TurnedA}), "n"(int{TurnedB}));                                       \
  }
RECTIFIER_MULTIPLY(48, 24, 27, 28)
RECTIFIER_MULTIPLY(64, 32, 35, 36)
RECTIFIER_MULTIPLY(96, 48, 51, 52)
RECTIFIER_MULTIPLY(128, 64, 67, 68)
RECTIFIER_MULTIPLY(192, 96, 99, 100)
RECTIFIER_MULTIPLY(256, 128, 131, 132)
// clang-format on

}  // namespace rectifier::backend::cuda::hopper
