cmake_minimum_required(VERSION 3.26)
project(saxpy LANGUAGES CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# No architecture is named here: CMAKE_CUDA_ARCHITECTURES comes from whoever builds.
python_add_library(_saxpy MODULE WITH_SOABI src/module.cpp src/kernel.cu)
target_compile_features(_saxpy PRIVATE cxx_std_17)
install(TARGETS _saxpy DESTINATION saxpy)
