find_path(BRINK_ONNXRUNTIME_INCLUDE onnxruntime_ep_c_api.h HINTS ${ONNXRUNTIME_ROOT}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT BRINK_ONNXRUNTIME_INCLUDE)
  message(FATAL_ERROR "The execution provider needs the headers of ONNX Runtime 1.24 or later. Install conda-forge's "
                      "onnxruntime-cpp, or unpack a release, and give its folder as -DONNXRUNTIME_ROOT=FOLDER")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(brink_onnxruntime MODULE ${sources})
brink_compile_by_folder(brink_onnxruntime)
set_target_properties(brink_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(brink_onnxruntime SYSTEM PRIVATE ${BRINK_ONNXRUNTIME_INCLUDE})
target_link_libraries(brink_onnxruntime PRIVATE brink_delegation)
# The process may hold another copy of brink, such as the Python package's.
target_link_options(brink_onnxruntime PRIVATE LINKER:--exclude-libs,ALL)

include(GNUInstallDirs)
install(TARGETS brink_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} OPTIONAL)
