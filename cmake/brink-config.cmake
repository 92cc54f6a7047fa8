# find_package(brink) reads this, and gets the targets brink::brink and brink::openvino.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
# The CMake package of Debian 12's cpuinfo points to files that do not exist.
find_library(BRINK_cpuinfo_LIBRARY cpuinfo)
find_library(BRINK_isal_LIBRARY isal)
find_library(BRINK_snappy_LIBRARY snappy)
find_package(pugixml 1.11 CONFIG QUIET)
if(NOT BRINK_cpuinfo_LIBRARY OR NOT BRINK_isal_LIBRARY OR NOT BRINK_snappy_LIBRARY OR NOT pugixml_FOUND)
  set(brink_FOUND FALSE)
  set(brink_NOT_FOUND_MESSAGE "brink needs cpuinfo, ISA-L, pugixml and Snappy. On Debian: \
apt-get install libcpuinfo-dev libisal-dev libpugixml-dev libsnappy-dev")
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/brink-targets.cmake)
set_property(TARGET brink::brink APPEND PROPERTY INTERFACE_LINK_LIBRARIES
             ${BRINK_cpuinfo_LIBRARY} ${BRINK_isal_LIBRARY} ${BRINK_snappy_LIBRARY})
