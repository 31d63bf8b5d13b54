# The loader is part of every build. It finds the module, and says why when it cannot.
target_sources(rectifier_backend PRIVATE loader.cpp)

# The parts that need no CUDA, which the tests also build.
add_library(rectifier_cuda_host STATIC
  choices.cpp image_store.cpp hopper/schedule.cpp kernels/jobs.cpp kernels/norm.cpp)
target_link_libraries(rectifier_cuda_host PUBLIC rectifier_program)

option(RECTIFIER_CUDA "Build librectifier_cuda.so if nvcc, cuBLAS and cuDNN are found" ON)
if(NOT RECTIFIER_CUDA OR RECTIFIER_SANITIZE)
  return()
endif()

find_program(RECTIFIER_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
             PATH_SUFFIXES bin)
if(NOT RECTIFIER_NVCC)
  message(STATUS "No nvcc was found, so the CUDA module is not built")
  return()
endif()

execute_process(COMMAND ${RECTIFIER_NVCC} --version OUTPUT_VARIABLE nvcc_version)
string(REGEX MATCH "release ([0-9]+)\\.([0-9]+)" nvcc_version "${nvcc_version}")
set(cuda_major ${CMAKE_MATCH_1})
if("${CMAKE_MATCH_1}.${CMAKE_MATCH_2}" VERSION_LESS 12.5)
  message(STATUS "${RECTIFIER_NVCC} is older than CUDA 12.5, so the CUDA module is not built")
  return()
endif()

# cuDNN may be in the toolkit, in the system's folders, or in NVIDIA's pip package.
file(REAL_PATH ${RECTIFIER_NVCC} toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
execute_process(COMMAND python3 -c "import nvidia.cudnn as package; print(*package.__path__)"
                OUTPUT_VARIABLE pip_cudnn OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(search HINTS ${toolkit} ENV CUDNN_HOME ${pip_cudnn} PATHS /usr NO_CMAKE_FIND_ROOT_PATH)
set(libraries PATH_SUFFIXES lib64 lib lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
find_path(RECTIFIER_CUDNN_INCLUDE cudnn_graph.h ${search}
          PATH_SUFFIXES include include/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
find_library(RECTIFIER_CUDNN libcudnn.so.9 ${search} ${libraries})
find_library(RECTIFIER_CUBLAS libcublasLt.so.${cuda_major} ${search} ${libraries})
find_library(RECTIFIER_CUDART libcudart_static.a ${search} ${libraries})
if(NOT (RECTIFIER_CUDNN_INCLUDE AND RECTIFIER_CUDNN AND RECTIFIER_CUBLAS AND RECTIFIER_CUDART))
  message(STATUS "cuDNN 9 or cuBLAS is missing, so the CUDA module is not built: "
                 "`pip install nvidia-cudnn-cu${cuda_major}`, or set CUDNN_HOME")
  return()
endif()

# compile_cuda(architecture flags... SOURCES files...) adds to `objects`. nvcc is called directly,
# so that the project needs no second language and the lint tools see only C++.
function(compile_cuda)
  cmake_parse_arguments(arg "" "" "SOURCES" ${ARGN})
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(GET source STEM stem)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cu.o)
    add_custom_command(
      OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${RECTIFIER_NVCC} -ccbin ${CMAKE_CXX_COMPILER}
              -std=c++20 -O2 -Xcompiler -fPIC ${arg_UNPARSED_ARGUMENTS}
              -I${PROJECT_SOURCE_DIR}/src -MD -MF ${object}.d -c ${source} -o ${object}
      COMMENT "Building CUDA object ${stem}.cu.o" VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(objects ${objects} PARENT_SCOPE)
endfunction()

# Machine code for Ampere (which also runs on Ada) and Hopper; newer GPUs compile the PTX.
file(GLOB general CONFIGURE_DEPENDS *.cu kernels/*.cu)
file(GLOB hopper CONFIGURE_DEPENDS hopper/*.cu)
compile_cuda(-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90
             -gencode arch=compute_90,code=compute_90 SOURCES ${general})
compile_cuda(-gencode arch=compute_90a,code=sm_90a SOURCES ${hopper})

add_library(rectifier_cuda MODULE
  cublas_dense.cpp cuda_backend.cpp cudnn_convolution.cpp feed.cpp nccl_link.cpp peaks.cpp
  runtime.cpp step_graph.cpp trial.cpp tuner.cpp hopper/convolution.cpp
  hopper/tensor_maps.cpp ${objects})
target_include_directories(rectifier_cuda SYSTEM PRIVATE ${toolkit}/include)
# After the compiler's own, since this may be the system's folder.
target_compile_options(rectifier_cuda PRIVATE -idirafter${RECTIFIER_CUDNN_INCLUDE})
target_link_libraries(rectifier_cuda PRIVATE rectifier_cuda_host ${RECTIFIER_CUDART} rt
                                             ${CMAKE_DL_LIBS})
# NVIDIA's libraries are named as options so that their folders stay out of the module's run path:
# the loader finds them on the machine that runs it.
target_link_options(rectifier_cuda PRIVATE
  "LINKER:--push-state,--no-as-needed,${RECTIFIER_CUDNN},${RECTIFIER_CUBLAS},--pop-state"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:--no-undefined")
set_property(SOURCE loader.cpp TARGET_DIRECTORY rectifier_backend
             PROPERTY COMPILE_DEFINITIONS RECTIFIER_CUDA_MAJOR=${cuda_major})
