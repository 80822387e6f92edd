# libelf for the engine, which may add no library to the program that it is loaded into. It comes without zlib and zstd,
# a megabyte that only elf_strptr and the functions for compressed sections need: calling those fails to link.
find_path(GPUCHECK_LIBELF_INCLUDE_DIR gelf.h REQUIRED)
find_library(GPUCHECK_LIBelf libelf.a REQUIRED)
add_library(gpucheck_libelf STATIC IMPORTED)
set_target_properties(gpucheck_libelf PROPERTIES IMPORTED_GLOBAL ON IMPORTED_LOCATION "${GPUCHECK_LIBelf}"
                      INTERFACE_INCLUDE_DIRECTORIES "${GPUCHECK_LIBELF_INCLUDE_DIR}")

function(gpucheck_link_libelf target)
  target_link_libraries(${target} PRIVATE gpucheck_libelf)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    target_sources(${target} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/libelf_errors.c")
  endif()
endfunction()
