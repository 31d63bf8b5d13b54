find_package(hwy REQUIRED)

rectifier_library(search PUBLIC rectifier_plan rectifier_data PRIVATE rectifier_cpu hwy::hwy)
# These loops are written for the compiler to vectorise.
set_source_files_properties(matrix.cpp encoder.cpp autoencoder.cpp PROPERTIES COMPILE_OPTIONS -O3)
