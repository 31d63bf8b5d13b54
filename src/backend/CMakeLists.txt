# The interface, which the CUDA module also links.
add_library(rectifier_program STATIC program.cpp backend.cpp)
target_link_libraries(rectifier_program PUBLIC rectifier_base)

add_subdirectory(reference)

add_library(rectifier_backend STATIC devices.cpp)
target_link_libraries(rectifier_backend PUBLIC rectifier_reference ${CMAKE_DL_LIBS})

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cpu/CMakeLists.txt)
  add_subdirectory(cpu)
  target_link_libraries(rectifier_backend PUBLIC rectifier_cpu)
endif()
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda/CMakeLists.txt)
  add_subdirectory(cuda)
endif()
