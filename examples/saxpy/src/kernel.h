#pragma once

#include <vector>

// Returns a * x + y. Throws std::runtime_error with CUDA's message if the GPU can't do it.
std::vector<float> saxpy(float a, const std::vector<float>& x, std::vector<float> y);

// The architectures that nvcc compiled kernel.cu for, such as 750.
std::vector<int> compiled_archs();
