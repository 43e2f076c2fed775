# For FetchContent and add_subdirectory. It runs the Makefile, and gives the targets that find_package(visdev) does.
cmake_minimum_required(VERSION 3.18...3.31)

file(STRINGS Cargo.toml VERSION REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" VERSION "${VERSION}")
project(visdev VERSION ${VERSION} LANGUAGES NONE)

set(tarballs "use a prebuilt tarball with find_package(visdev), as ${PROJECT_SOURCE_DIR}/docs/installing.md describes")
find_program(VISDEV_CARGO cargo)
if(NOT VISDEV_CARGO)
  message(FATAL_ERROR "Building visdev needs Cargo, which is not on PATH. Install Rust, or ${tarballs}.")
endif()
find_program(VISDEV_MAKE NAMES gmake make)
if(NOT VISDEV_MAKE)
  message(FATAL_ERROR "Building visdev needs GNU make, which is not on PATH. Install it, or ${tarballs}.")
endif()
if(CMAKE_SYSTEM_PROCESSOR AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  message(FATAL_ERROR "CMake builds visdev for the host's processor alone. For ${CMAKE_SYSTEM_PROCESSOR}, ${tarballs}.")
endif()

# make runs among links to the sources. It then writes nothing beside them, and meets no path with a space in it.
set(work "${PROJECT_BINARY_DIR}/work")
file(MAKE_DIRECTORY "${work}")
foreach(name CHANGELOG.md CONTRIBUTING.md Cargo.lock Cargo.toml LICENSE-APACHE LICENSE-MIT Makefile README.md build.rs
             c_examples docs include packaging python src tests)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${name}" "${work}/${name}" SYMBOLIC)
endforeach()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/* include/* packaging/*)

# It installs into a prefix in the build tree, where the library finds the probe's helper as it does in any prefix.
set(prefix "${work}/prefix")
set(libdir lib)
if(CMAKE_INSTALL_LIBDIR AND NOT IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  set(libdir "${CMAKE_INSTALL_LIBDIR}")
endif()
set(products "${prefix}/${libdir}/libvisdev.so.${VERSION}" "${prefix}/${libdir}/libvisdev.a" "${prefix}/bin/visdev")
add_custom_command(
  OUTPUT ${products}
  COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS "${VISDEV_MAKE}" --silent install
          "CARGO='${VISDEV_CARGO}'" TARGET= TARGET_DIR=target DESTDIR= PREFIX=prefix "LIBDIR=${libdir}"
  DEPENDS ${sources} Cargo.lock Cargo.toml Makefile build.rs
  WORKING_DIRECTORY "${work}"
  COMMENT "Building visdev with Cargo"
  USES_TERMINAL VERBATIM)
add_custom_target(visdev_build ALL DEPENDS ${products})

# The package file is needed now, before make has written it.
set(MAJOR ${PROJECT_VERSION_MAJOR})
string(REGEX REPLACE "[^/]+" ".." UP "${libdir}")
configure_file(packaging/visdev-config.cmake.in "${prefix}/${libdir}/cmake/visdev/visdev-config.cmake" @ONLY)
file(MAKE_DIRECTORY "${prefix}/include")
if(NOT TARGET visdev::visdev)
  include("${prefix}/${libdir}/cmake/visdev/visdev-config.cmake")
  set_target_properties(visdev::visdev visdev::static PROPERTIES IMPORTED_GLOBAL TRUE)
  add_dependencies(visdev::visdev visdev_build)
  add_dependencies(visdev::static visdev_build)
endif()

install(DIRECTORY "${prefix}/" DESTINATION . USE_SOURCE_PERMISSIONS)
