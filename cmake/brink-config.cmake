# find_package(brink) reads this, and gets the targets brink::brink and brink::openvino.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
# The CMake package of Debian 12's cpuinfo points to files that do not exist.
find_library(BRINK_cpuinfo_LIBRARY cpuinfo)
find_package(pugixml 1.11 CONFIG QUIET)
if(NOT BRINK_cpuinfo_LIBRARY OR NOT pugixml_FOUND)
  set(brink_FOUND FALSE)
  set(brink_NOT_FOUND_MESSAGE "brink needs cpuinfo and pugixml. On Debian: apt-get install libcpuinfo-dev libpugixml-dev")
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/brink-targets.cmake)
set_property(TARGET brink::brink APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${BRINK_cpuinfo_LIBRARY})
