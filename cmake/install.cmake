# What `cmake --install` writes. docs/install.md shows the layout.

include(CMakePackageConfigHelpers)

# The public API as one shared library. The program has its own copy of the same objects, and so
# runs from the build folder alone.
add_library(rectifier_shared SHARED)
target_sources(rectifier_shared PRIVATE $<TARGET_OBJECTS:rectifier_api>)
target_link_libraries(rectifier_shared PRIVATE rectifier_api)
target_include_directories(rectifier_shared INTERFACE $<INSTALL_INTERFACE:include>)
target_compile_features(rectifier_shared INTERFACE cxx_std_20)
target_link_options(rectifier_shared PRIVATE LINKER:--no-undefined,-Bsymbolic-functions
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(rectifier_shared PROPERTIES OUTPUT_NAME rectifier EXPORT_NAME rectifier
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS rectifier DESTINATION bin)
foreach(module rectifier_cuda rectifier_mpi)
  if(TARGET ${module})
    install(TARGETS ${module} DESTINATION lib)
  endif()
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(TARGETS rectifier_shared EXPORT rectifier DESTINATION lib)
install(DIRECTORY include/rectifier DESTINATION include)
install(EXPORT rectifier NAMESPACE rectifier:: FILE rectifier-targets.cmake
        DESTINATION lib/cmake/rectifier)
write_basic_package_version_file(rectifier-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/rectifier-config.cmake ${PROJECT_BINARY_DIR}/rectifier-config-version.cmake
        DESTINATION lib/cmake/rectifier)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME documentation)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION share/doc/rectifier)
install(DIRECTORY docs examples DESTINATION share/doc/rectifier)
set(shells bash zsh fish)
set(scripts bash-completion/completions/rectifier zsh/site-functions/_rectifier
            fish/vendor_completions.d/rectifier.fish)
foreach(shell script IN ZIP_LISTS shells scripts)
  cmake_path(GET script PARENT_PATH folder)
  cmake_path(GET script FILENAME name)
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:rectifier>]] completion ${shell}
                  OUTPUT_FILE [[${PROJECT_BINARY_DIR}/completion.${shell}]] COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${PROJECT_BINARY_DIR}/completion.${shell} DESTINATION share/${folder} RENAME ${name})
endforeach()

find_program(RECTIFIER_PATCHELF patchelf REQUIRED)
find_library(RECTIFIER_CURL libcurl.so.4 REQUIRED)
install(CODE "set(program [[$<TARGET_FILE:rectifier>]])
              set(curl [[${RECTIFIER_CURL}]])
              set(patchelf [[${RECTIFIER_PATCHELF}]])" ALL_COMPONENTS)
install(SCRIPT cmake/gather_libraries.cmake COMPONENT program)
install(SCRIPT cmake/set_run_paths.cmake ALL_COMPONENTS)
