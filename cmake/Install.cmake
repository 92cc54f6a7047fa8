# What `cmake --install` and CPack deliver: the tool, the headers, and every layer in one static library.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_property(layers GLOBAL PROPERTY BRINK_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(brink_library STATIC ${objects})
add_library(brink::brink ALIAS brink_library)
set_target_properties(brink_library PROPERTIES OUTPUT_NAME brink EXPORT_NAME brink LINKER_LANGUAGE CXX)
target_compile_features(brink_library INTERFACE cxx_std_20)
target_include_directories(brink_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(brink_library INTERFACE
                      $<BUILD_INTERFACE:${BRINK_cpuinfo_LIBRARY}>
                      $<BUILD_INTERFACE:${BRINK_isal_LIBRARY}> $<BUILD_INTERFACE:${BRINK_snappy_LIBRARY}>
                      $<BUILD_INTERFACE:${BRINK_pugixml_LIBRARY}> $<INSTALL_INTERFACE:pugixml::pugixml>
                      Threads::Threads ${CMAKE_DL_LIBS})
include(${CMAKE_CURRENT_LIST_DIR}/OpenVinoHeaders.cmake)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

install(TARGETS brink)
install(TARGETS brink_library brink_openvino EXPORT brink)
install(DIRECTORY include/brink TYPE INCLUDE)
install(DIRECTORY ${BRINK_OPENVINO_ALIASES}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/brink/openvino)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
brink_install_licences(DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/brink)
install(EXPORT brink NAMESPACE brink:: FILE brink-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(package/brink-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/brink-config.cmake ${PROJECT_BINARY_DIR}/package/brink-config-version.cmake
        DESTINATION ${package_folder})

# Relative paths stay right under `cmake --install --prefix`, and when the folder is moved.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name brink brink-openvino)
  configure_file(cmake/${name}.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The brink maintainers")
set(CPACK_PACKAGE_DESCRIPTION "The brink command, and the static library and headers of the C++ API.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcpuinfo-dev, libisal-dev, libpugixml-dev, libsnappy-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS ocl-icd-libopencl1)
include(CPack)
