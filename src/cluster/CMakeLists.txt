rectifier_library(cluster PUBLIC rectifier_program)

# MPI sits in a module, so that a single process runs without it.
find_path(RECTIFIER_MPI_INCLUDE mpi.h PATH_SUFFIXES openmpi)
find_library(RECTIFIER_MPI mpi)
if(RECTIFIER_SANITIZE OR NOT (RECTIFIER_MPI_INCLUDE AND RECTIFIER_MPI))
  return()
endif()
add_library(rectifier_mpi MODULE mpi/sums.cpp mpi/transport.cpp mpi/watch.cpp)
set_source_files_properties(mpi/sums.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(rectifier_mpi SYSTEM PRIVATE ${RECTIFIER_MPI_INCLUDE})
target_link_libraries(rectifier_mpi PRIVATE rectifier_base ${RECTIFIER_MPI})
target_link_options(rectifier_mpi PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/mpi/exports.map" "LINKER:--no-undefined")
