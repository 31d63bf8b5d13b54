# The interface, which the CUDA module also links.
add_library(rectifier_program STATIC program.cpp backend.cpp assemble.cpp)
set_source_files_properties(assemble.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(rectifier_program PUBLIC rectifier_base)

add_subdirectory(reference)
add_subdirectory(cpu)

add_library(rectifier_backend STATIC devices.cpp)
target_link_libraries(rectifier_backend PUBLIC rectifier_cpu rectifier_reference ${CMAKE_DL_LIBS})
add_subdirectory(cuda)
