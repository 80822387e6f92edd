# The tarball, the .deb and the wheel's metadata, for the build that packaging/build makes.
if(NOT GPUCHECK_HAVE_CUDA OR NOT GPUCHECK_SANITIZER_INCLUDE_DIR)
  message(FATAL_ERROR "gpucheck: the packages must be able to trace, so they need nvcc on PATH and `make deps`.")
endif()
install(DIRECTORY "${PROJECT_BINARY_DIR}/licenses" DESTINATION share/doc/gpucheck)

set(summary "Finds unwritten memory, bad copies and wasted transfers in unmodified CUDA programs.")
configure_file(wheel_metadata.in wheel/METADATA @ONLY)
configure_file(wheel_tags.in wheel/WHEEL @ONLY)
configure_file(wheel_entry_points.txt wheel/entry_points.txt COPYONLY)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME gpucheck-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_PACKAGE_CONTACT "The gpucheck authors")
set(CPACK_PACKAGE_DESCRIPTION "${summary}")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
# apt installs it wherever NVIDIA's repository is set up. Under Depends, a CI runner without that could install nothing.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS cuda-sanitizer-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, libfmt-dev, libopenblas-dev, nlohmann-json3-dev, zlib1g-dev")
include(CPack)
