# The target brink::openvino: OpenVINO's C++ headers, whose code is the layer `compat` of the library.
set(BRINK_OPENVINO_ALIASES ${PROJECT_BINARY_DIR}/generated/openvino)

# brink_header_aliases(HEADER names...) makes OpenVINO's other headers, each of which only includes HEADER.
function(brink_header_aliases header)
  foreach(name ${ARGN})
    file(CONFIGURE OUTPUT ${BRINK_OPENVINO_ALIASES}/${name} CONTENT "#pragma once\n\n#include <${header}>\n")
  endforeach()
endfunction()

brink_header_aliases(inference_engine.hpp
  cldnn/cldnn_config.hpp cpp/ie_cnn_net_reader.h cpp/ie_executable_network.hpp cpp/ie_memory_state.hpp
  cpp/ie_plugin_cpp.hpp details/ie_exception.hpp ext_list.hpp gpu/gpu_config.hpp ie_data.h ie_device.hpp ie_extension.h
  ie_icnn_network.hpp ie_iextension.h ie_layouts.h ie_parameter.hpp ie_plugin_ptr.hpp ie_precision.hpp
  ie_preprocess.hpp ie_transformations.hpp ie_version.hpp)
brink_header_aliases(openvino/openvino.hpp
  openvino/core/core.hpp openvino/core/partial_shape.hpp openvino/core/version.hpp openvino/pass/low_latency.hpp
  openvino/pass/make_stateful.hpp openvino/runtime/compiled_model.hpp openvino/runtime/runtime.hpp)

add_library(brink_openvino INTERFACE)
add_library(brink::openvino ALIAS brink_openvino)
set_target_properties(brink_openvino PROPERTIES EXPORT_NAME openvino)
target_compile_features(brink_openvino INTERFACE cxx_std_17)
target_compile_definitions(brink_openvino INTERFACE ov=brink_ov InferenceEngine=brink_ie)
target_include_directories(brink_openvino INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/brink/openvino>
                                                    $<BUILD_INTERFACE:${BRINK_OPENVINO_ALIASES}>
                                                    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/brink/openvino>)
# Only its code, so that its C++20 does not reach the program.
target_link_libraries(brink_openvino INTERFACE $<LINK_ONLY:brink_library>)
