#include "kernel.h"

#include <memory>
#include <stdexcept>

namespace {

using DeviceArray = std::unique_ptr<float, decltype(&cudaFree)>;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

DeviceArray upload(const std::vector<float>& values) {
  float* memory = nullptr;
  check(cudaMalloc(&memory, values.size() * sizeof(float)));
  DeviceArray array(memory, cudaFree);
  check(cudaMemcpy(memory, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
  return array;
}

__global__ void saxpy_kernel(size_t count, float a, const float* x, float* y) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

}  // namespace

std::vector<float> saxpy(float a, const std::vector<float>& x, std::vector<float> y) {
  if (y.empty()) return y;
  constexpr unsigned threads = 256;
  DeviceArray device_x = upload(x), device_y = upload(y);
  saxpy_kernel<<<(y.size() + threads - 1) / threads, threads>>>(y.size(), a, device_x.get(),
                                                                device_y.get());
  check(cudaGetLastError());
  check(cudaMemcpy(y.data(), device_y.get(), y.size() * sizeof(float), cudaMemcpyDeviceToHost));
  return y;
}

std::vector<int> compiled_archs() { return {__CUDA_ARCH_LIST__}; }
