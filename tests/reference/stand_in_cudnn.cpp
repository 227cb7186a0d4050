// A stand-in for libcudnn.so.9 that does what cuDNN's documentation says of its dropout, in host
// memory. It tests the adapter, and says nothing about cuDNN.
//
// STAND_IN_FAULT makes it wrong: "overrun" writes behind x, and "rewind" has a restored descriptor
// seed the states again.
#include <cstdlib>
#include <string>

#include "cuda_on_host.h"
#include "dropout.cu"

namespace {

enum Status { kSuccess = 0, kBadParam = 2000 };

struct Tensor {
  int type;
  u64 count;
};

struct States {
  u64 seed, position;
};

struct Dropout {
  float p;
  States* states;
};

bool has_fault(const std::string& name) {
  const char* fault = getenv("STAND_IN_FAULT");
  return fault && name == fault;
}

u64 reserve_size(const Tensor* tensor) { return (tensor->count + 31) / 32 * 4; }

template <class Object>
Status create(Object** out) {
  *out = new Object{};
  return kSuccess;
}

template <class Object>
Status destroy(Object* object) {
  delete object;
  return kSuccess;
}

template <class Format>
void apply(const void* x, void* y, const u8* mask, u64 count, double scale) {
  using Bits = BitsOf<Format>;
  run_grid(1, 1, [=] { dropout_apply<Format>((const Bits*)x, (Bits*)y, mask, count, scale); });
  if (has_fault("overrun")) ((Bits*)x)[count] = 0;
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return 0; }
const char* cudnnGetErrorString(Status) { return "CUDNN_STATUS_BAD_PARAM"; }
Status cudnnCreate(int** handle) { return create(handle); }
Status cudnnDestroy(int* handle) { return destroy(handle); }
Status cudnnSetStream(int* handle, void*) { return handle ? kSuccess : kBadParam; }
Status cudnnCreateTensorDescriptor(Tensor** tensor) { return create(tensor); }
Status cudnnDestroyTensorDescriptor(Tensor* tensor) { return destroy(tensor); }
Status cudnnCreateDropoutDescriptor(Dropout** dropout) { return create(dropout); }
Status cudnnDestroyDropoutDescriptor(Dropout* dropout) { return destroy(dropout); }

Status cudnnSetTensor4dDescriptor(Tensor* tensor, int, int type, int n, int c, int h, int w) {
  if (n < 1 || c < 1 || h < 1 || w < 1 || type > 2) return kBadParam;
  *tensor = {type, u64(n) * c * h * w};
  return kSuccess;
}

Status cudnnDropoutGetStatesSize(int*, size_t* size) {
  *size = sizeof(States);
  return kSuccess;
}

Status cudnnDropoutGetReserveSpaceSize(Tensor* tensor, size_t* size) {
  *size = reserve_size(tensor);
  return kSuccess;
}

Status cudnnRestoreDropoutDescriptor(Dropout* dropout, int* handle, float p, States* states,
                                     size_t size, u64 seed) {
  if (!handle || !states || size < sizeof(States) || !(0 <= p && p <= 1)) return kBadParam;
  *dropout = {p, states};
  if (has_fault("rewind")) *states = {seed, 0};
  return kSuccess;
}

Status cudnnSetDropoutDescriptor(Dropout* dropout, int* handle, float p, States* states,
                                 size_t size, u64 seed) {
  const Status status = cudnnRestoreDropoutDescriptor(dropout, handle, p, states, size, seed);
  if (status == kSuccess) *states = {seed, 0};
  return status;
}

// The backward takes p from the descriptor as it is now, and the mask from the reserve space.
Status cudnnDropoutBackward(int*, Dropout* dropout, Tensor* source, const void* dy, Tensor* result,
                            void* dx, u8* reserve, size_t size) {
  if (!dropout->states || source->count != result->count || size < reserve_size(source)) {
    return kBadParam;
  }
  const double scale = dropout->p < 1 ? 1 / (1 - dropout->p) : 0;
  const auto kernels = {apply<Float32>, apply<Float64>, apply<Float16>};
  kernels.begin()[source->type](dy, dx, reserve, source->count, scale);
  return kSuccess;
}

Status cudnnDropoutForward(int* handle, Dropout* dropout, Tensor* source, const void* x,
                           Tensor* result, void* y, u8* reserve, size_t size) {
  if (!dropout->states || size < reserve_size(source)) return kBadParam;
  States& states = *dropout->states;
  const u64 count = source->count, threshold = u64(dropout->p * 0x1p32);
  run_grid(1, 1, [&] { dropout_draw(reserve, count, states.seed, states.position, threshold); });
  if (threshold != 0) states.position += count;
  return cudnnDropoutBackward(handle, dropout, source, x, result, y, reserve, size);
}

}  // extern "C"
