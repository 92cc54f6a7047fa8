cmake_minimum_required(VERSION 3.25)
project(brink VERSION 0.1.0 LANGUAGES CXX)

option(BRINK_BUILD_TESTS "Build the C++ tests" OFF)
option(BRINK_CHECK_PASSES "Verify the graph after every pass (always on in Debug builds)" ${BRINK_BUILD_TESTS})
option(BRINK_UNITY "Compile each folder as one unit; turn it off for quicker rebuilds after small edits" ON)
set(BRINK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

# A layer may include only the layers that it uses, directly or through them.
brink_layer(base USES brink_fmt Threads::Threads ${CMAKE_DL_LIBS})
brink_layer(kernels HOT USES brink_base brink_highway)
brink_layer(graph USES brink_base)
brink_layer(ops USES brink_gemmlowp brink_graph)
brink_layer(formats USES brink_ops brink_protozero brink_flatbuffers brink_pugixml)
brink_layer(transform USES brink_ops)
brink_layer(plan USES brink_transform)
brink_layer(extension USES brink_plan brink_pugixml)
brink_layer(devices USES brink_extension brink_kernels)
brink_layer(runtime USES brink_devices brink_formats)
brink_layer(analysis USES brink_runtime)
brink_embed(analysis analysis/report/page.html analysis/report/page.css analysis/report/page.js)
add_subdirectory(cli)

set_source_files_properties(src/base/text.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
set_source_files_properties(src/runtime/version.cpp PROPERTIES COMPILE_DEFINITIONS BRINK_VERSION="${PROJECT_VERSION}")
# Reference results must not depend on whether the processor fuses a multiply with an add.
target_compile_options(brink_ops PRIVATE -ffp-contract=off)
if(BRINK_CHECK_PASSES OR CMAKE_BUILD_TYPE STREQUAL "Debug")
  set_source_files_properties(src/graph/rewrite.cpp PROPERTIES COMPILE_DEFINITIONS BRINK_CHECK_PASSES)
endif()

if(BRINK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
