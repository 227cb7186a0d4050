// The host library's C interface, which host.py calls.
#include <cfenv>

// First, because it defines the CUDA keywords that the other files use.
#include "cuda_on_host.h"

#include "dropout.cu"
#include "tuned.h"
#ifdef __x86_64__
#include "avx2.h"
#endif

// host.py mirrors these three types.
enum class Form : u32 { kGridLoop, kPortable, kAvx2 };
enum class Dtype : u32 { kFloat32, kFloat64, kFloat16, kBFloat16 };
struct Launch {
  Form form;
  u32 blocks;
  u32 threads;
};

namespace {

// The __global__ kernels themselves, behind the interface of `Tuned`.
struct GridLoop {
  u32 blocks, threads;

  template <class... Arguments>
  void draw(Arguments... arguments) const {
    run_grid(blocks, threads, [=] { dropout_draw(arguments...); });
  }

  template <class Format, class... Arguments>
  void apply(Arguments... arguments) const {
    run_grid(blocks, threads, [=] { dropout_apply<Format>(arguments...); });
  }

  template <class Format, class... Arguments>
  void forward(Arguments... arguments) const {
    run_grid(blocks, threads, [=] { dropout_forward<Format>(arguments...); });
  }
};

// A kernel under test shares this thread, and may have left flush-to-zero on.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_;
};

template <class Action>
void with_kernels(const Launch& launch, Action action) {
  const DefaultFloatEnvironment environment;
  if (launch.form == Form::kGridLoop) return action(GridLoop{launch.blocks, launch.threads});
#ifdef __x86_64__
  if (launch.form == Form::kAvx2) return action(Tuned<Avx2>{launch.threads});
#endif
  action(Tuned<Portable>{launch.threads});
}

// Calls action(format, x, y) with the pointers cast to the format's element type.
template <class Action>
void with_format(Dtype dtype, const void* x, void* y, Action action) {
  const auto call = [&](auto format) {
    using Bits = BitsOf<decltype(format)>;
    action(format, static_cast<const Bits*>(x), static_cast<Bits*>(y));
  };
  switch (dtype) {
    case Dtype::kFloat32: return call(Float32{});
    case Dtype::kFloat64: return call(Float64{});
    case Dtype::kFloat16: return call(Float16{});
    case Dtype::kBFloat16: return call(BFloat16{});
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

bool dropcheck_has_avx2() {
#ifdef __x86_64__
  return Avx2::supported();
#else
  return false;
#endif
}

// For comparison with published answers: replaces `count` counters with their outputs.
void dropcheck_philox(Block* blocks, u64 count, u64 key) {
  for (u64 i = 0; i < count; ++i) blocks[i] = philox(blocks[i], key);
}

void dropcheck_draw(const Launch* launch, u8* mask, u64 count, u64 seed, u64 offset,
                    u64 threshold) {
  with_kernels(*launch, [&](auto kernels) { kernels.draw(mask, count, seed, offset, threshold); });
}

void dropcheck_apply(const Launch* launch, Dtype dtype, const void* input, void* output,
                     const u8* mask, u64 count, double scale) {
  with_format(dtype, input, output, [&](auto format, auto x, auto y) {
    with_kernels(*launch, [&](auto kernels) {
      kernels.template apply<decltype(format)>(x, y, mask, count, scale);
    });
  });
}

void dropcheck_forward(const Launch* launch, Dtype dtype, const void* input, void* output, u8* mask,
                       u64 count, double scale, u64 seed, u64 offset, u64 threshold) {
  with_format(dtype, input, output, [&](auto format, auto x, auto y) {
    with_kernels(*launch, [&](auto kernels) {
      kernels.template forward<decltype(format)>(x, y, mask, count, scale, seed, offset, threshold);
    });
  });
}

}  // extern "C"
#pragma GCC visibility pop
