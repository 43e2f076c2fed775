# Builds the examples against an installed visdev:
#   cmake -S c_examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(visdev_examples C CXX)
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 11)

find_package(visdev 1.1 REQUIRED)

foreach(source list.c topology.cpp)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE visdev::visdev)
  add_executable(${name}_static ${source})
  target_link_libraries(${name}_static PRIVATE visdev::static)
endforeach()

add_executable(list_cxx list.cpp)
target_compile_features(list_cxx PRIVATE cxx_std_17)
target_link_libraries(list_cxx PRIVATE visdev::visdev)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  foreach(name halo mpi_pick)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE visdev::visdev MPI::MPI_C)
  endforeach()
endif()
