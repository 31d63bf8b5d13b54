add_subdirectory(simd)
find_package(dnnl REQUIRED)
rectifier_library(cpu PUBLIC rectifier_program PRIVATE rectifier_simd DNNL::dnnl)
# The plain loops here are written to be vectorised.
target_compile_options(rectifier_cpu PRIVATE -fvect-cost-model=dynamic)
