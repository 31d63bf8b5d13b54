find_package(hwy REQUIRED)
rectifier_library(simd PUBLIC rectifier_base PRIVATE hwy::hwy)
# Highway's loads and stores reinterpret memory, and packed words hold either type.
target_compile_options(rectifier_simd PRIVATE -fno-strict-aliasing -fno-math-errno)
