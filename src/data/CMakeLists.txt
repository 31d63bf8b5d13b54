find_package(JPEG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenCV REQUIRED COMPONENTS core imgcodecs)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(libheif REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

rectifier_library(data
  PUBLIC rectifier_cluster
  PRIVATE JPEG::JPEG PNG::PNG heif opencv_core opencv_imgcodecs LibArchive::LibArchive ZLIB::ZLIB
          ${XXHASH_LIBRARY})
# The loops over pixels are written for the compiler to vectorise.
set_source_files_properties(resample.cpp statistics.cpp PROPERTIES COMPILE_OPTIONS -O3)
