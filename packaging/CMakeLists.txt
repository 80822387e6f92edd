# What `cmake --install` installs. The folders are fixed, since the command and the engine find each other by them.
include(CMakePackageConfigHelpers)

foreach(name api command engine sanitizer)
  set_target_properties(gpucheck_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS gpucheck_${name} EXPORT gpucheck RUNTIME DESTINATION bin LIBRARY DESTINATION lib
          INCLUDES DESTINATION include)
endforeach()
install(TARGETS gpucheck_probe RUNTIME DESTINATION lib)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/sanitizer/include/" DESTINATION include)

install(EXPORT gpucheck NAMESPACE gpucheck:: FILE gpucheck-targets.cmake DESTINATION lib/cmake/gpucheck)
write_basic_package_version_file(gpucheck-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES gpucheck-config.cmake "${CMAKE_CURRENT_BINARY_DIR}/gpucheck-config-version.cmake"
        DESTINATION lib/cmake/gpucheck)

# As source: a built library would tie its users to one CUDA version, one C++ library and one BLAS.
install(DIRECTORY "${PROJECT_SOURCE_DIR}/runtime" DESTINATION share/gpucheck)
install(FILES ../cmake/Cuda.cmake ../cmake/Settings.cmake ../cmake/Unity.cmake DESTINATION share/gpucheck/cmake)
install(FILES runtime_project.cmake DESTINATION share/gpucheck RENAME CMakeLists.txt)
include(../runtime/nn/io/utf8proc.cmake)
install(FILES "${GPUCHECK_UTF8PROC_HEADER}" "${GPUCHECK_UTF8PROC_LIBRARY}"
        DESTINATION share/gpucheck/runtime/nn/io/utf8proc)

# Installs what the command prints for these arguments.
function(install_printed path)
  cmake_path(GET path PARENT_PATH folder)
  set(file "${CMAKE_CURRENT_BINARY_DIR}/${path}")
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${folder}")
  list(JOIN ARGN " " arguments)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:gpucheck_command>\" ${arguments} OUTPUT_FILE \"${file}\"
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES "${file}" DESTINATION "${folder}")
endfunction()
install_printed(share/man/man1/gpucheck.1 manual)
install_printed(share/bash-completion/completions/gpucheck completion bash)
install_printed(share/fish/vendor_completions.d/gpucheck.fish completion fish)
install_printed(share/zsh/site-functions/_gpucheck completion zsh)
install_printed(share/zsh/vendor-completions/_gpucheck completion zsh)  # where Debian's zsh looks

install(FILES "${PROJECT_SOURCE_DIR}/tools/pytest/gpucheck_pytest.py" DESTINATION share/gpucheck/python)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION share/doc/gpucheck)
install(FILES "${PROJECT_SOURCE_DIR}/README.md" DESTINATION share/doc/gpucheck OPTIONAL)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs" DESTINATION share/doc/gpucheck)

if(GPUCHECK_PORTABLE)
  include(packages.cmake)
endif()
