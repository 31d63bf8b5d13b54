# At install time: makes our own binaries look for libraries in lib/rectifier, and nowhere else.
# INSTALL_RPATH would not do, because conda-forge's compiler adds its own folder. An RPATH, unlike a
# RUNPATH, comes before the user's LD_LIBRARY_PATH.

foreach(file IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
  if(file MATCHES "/(bin/rectifier|lib/(lib|_)rectifier[^/]*)$" AND NOT IS_SYMLINK "$ENV{DESTDIR}${file}")
    execute_process(COMMAND "${patchelf}" --force-rpath --set-rpath "$ORIGIN/../lib/rectifier"
                            "$ENV{DESTDIR}${file}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endforeach()
