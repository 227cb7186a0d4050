// A stand-in for libcuda.so.1, so that the real cuda-core can drive device.py with no GPU.
//
// Device memory is host memory, and a launch runs the named kernel under the grid loop. The cubin
// is never executed. With STAND_IN_IDLE set, launches do nothing, as on a faulty device.
#include <cuda.h>

#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "cuda_on_host.h"
#include "dropout.cu"

namespace {

using Launcher = std::function<void(void**)>;

// Reads each argument at the size that the kernel declares, as the driver does.
template <class... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
  kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <class... Parameters>
Launcher launcher(void (*kernel)(Parameters...)) {
  return [=](void** values) { call(kernel, values, std::index_sequence_for<Parameters...>{}); };
}

// By the start of their mangled names.
std::map<std::string, Launcher> kernels = {
    {"_Z12dropout_draw", launcher(dropout_draw)},
    {"_Z13dropout_applyI7Float32", launcher(dropout_apply<Float32>)},
    {"_Z13dropout_applyI7Float64", launcher(dropout_apply<Float64>)},
    {"_Z13dropout_applyI7Float16", launcher(dropout_apply<Float16>)},
    {"_Z13dropout_applyI8BFloat16", launcher(dropout_apply<BFloat16>)},
    {"_Z15dropout_forwardI7Float32", launcher(dropout_forward<Float32>)},
    {"_Z15dropout_forwardI7Float64", launcher(dropout_forward<Float64>)},
    {"_Z15dropout_forwardI7Float16", launcher(dropout_forward<Float16>)},
    {"_Z15dropout_forwardI8BFloat16", launcher(dropout_forward<BFloat16>)},
    {"_Z12pack_nonzeroI7Float32", launcher(pack_nonzero<Float32>)},
    {"_Z12pack_nonzeroI7Float64", launcher(pack_nonzero<Float64>)},
    {"_Z12pack_nonzeroI7Float16", launcher(pack_nonzero<Float16>)},
    {"_Z12pack_nonzeroI8BFloat16", launcher(pack_nonzero<BFloat16>)},
};

int opaque;
thread_local void* current_context;

template <class Out, class Value>
CUresult answer(Out* out, Value value) {
  *out = Out(value);
  return CUDA_SUCCESS;
}

CUresult succeed() { return CUDA_SUCCESS; }
CUresult refuse() { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult give_handle(void** out) { return answer(out, &opaque); }
CUresult give_zero(int* out) { return answer(out, 0); }
CUresult give_one(int* out) { return answer(out, 1); }
CUresult give_version(int* out) { return answer(out, CUDA_VERSION); }
CUresult give_text(CUresult, const char** out) { return answer(out, "stand-in driver error"); }
CUresult give_stream_context(CUstream, void** out) { return answer(out, &opaque); }
CUresult give_not_capturing(CUstream, CUstreamCaptureStatus* out) { return answer(out, 0); }
CUresult give_pool_setting(CUmemoryPool, int, cuuint64_t* out) { return answer(out, 1); }
CUresult give_priorities(int* least, int* greatest) { return answer(least, *greatest = 0); }
CUresult get_context(void** out) { return answer(out, current_context); }
CUresult set_context(void* context) { return answer(&current_context, context); }

CUresult get_attribute(int* out, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return answer(out, 9);
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return answer(out, 2);
  return answer(out, attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
}

// Results carry the device's name, so none of the stand-in's can pass for a GPU's.
CUresult get_name(char* out, int size) {
  strncpy(out, "a stand-in, not a GPU", size);
  return CUDA_SUCCESS;
}

CUresult get_kernel(Launcher** out, CUlibrary, const char* name) {
  for (auto& [prefix, kernel] : kernels) {
    if (std::string(name).rfind(prefix, 0) == 0) return answer(out, &kernel);
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult allocate(void** out, size_t bytes) {
  if (!current_context) return CUDA_ERROR_INVALID_CONTEXT;
  return answer(out, memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0xA5, bytes));
}

CUresult release(void* memory) {
  free(memory);
  return CUDA_SUCCESS;
}

CUresult copy(void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return CUDA_SUCCESS;
}

CUresult launch(const CUlaunchConfig* config, Launcher* kernel, void** arguments) {
  if (config->gridDimX == 0 || config->blockDimX > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (getenv("STAND_IN_IDLE")) return CUDA_SUCCESS;
  run_grid(config->gridDimX, config->blockDimX, [&] { (*kernel)(arguments); });
  return CUDA_SUCCESS;
}

const std::map<std::string, void*> entry_points = {
    {"cuCtxGetCurrent", (void*)get_context},
    {"cuCtxGetDevice", (void*)give_zero},
    {"cuCtxGetStreamPriorityRange", (void*)give_priorities},
    {"cuCtxSetCurrent", (void*)set_context},
    {"cuDeviceGet", (void*)give_zero},
    {"cuDeviceGetAttribute", (void*)get_attribute},
    {"cuDeviceGetCount", (void*)give_one},
    {"cuDeviceGetMemPool", (void*)give_handle},
    {"cuDeviceGetName", (void*)get_name},
    {"cuDevicePrimaryCtxRelease", (void*)succeed},
    {"cuDevicePrimaryCtxRetain", (void*)give_handle},
    {"cuDriverGetVersion", (void*)give_version},
    {"cuGetErrorName", (void*)give_text},
    {"cuGetErrorString", (void*)give_text},
    {"cuInit", (void*)succeed},
    {"cuLaunchKernelEx", (void*)launch},
    {"cuLibraryGetKernel", (void*)get_kernel},
    {"cuLibraryLoadData", (void*)give_handle},
    {"cuLibraryUnload", (void*)succeed},
    {"cuMemAllocFromPoolAsync", (void*)allocate},
    {"cuMemFreeAsync", (void*)release},
    {"cuMemPoolGetAttribute", (void*)give_pool_setting},
    {"cuMemcpyAsync", (void*)copy},
    {"cuStreamCreateWithPriority", (void*)give_handle},
    {"cuStreamDestroy", (void*)succeed},
    {"cuStreamGetCtx", (void*)give_stream_context},
    {"cuStreamIsCapturing", (void*)give_not_capturing},
    {"cuStreamSynchronize", (void*)succeed},
    {"cuThreadExchangeStreamCaptureMode", (void*)succeed},
};

}  // namespace

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

// NVRTC asks for this, to reach the driver's cache of compiled code.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult* status) {
  const auto found = entry_points.find(name);
  if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return answer(function, found == entry_points.end() ? (void*)refuse : found->second);
}
