find_package(GTest REQUIRED)

# Tests spend their time in the libraries, so their own code is built for compile speed.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(brink_test_support STATIC ${support_sources})
target_include_directories(brink_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(brink_test_support PUBLIC brink_graph GTest::gtest)

# Everything under tests/LAYER becomes the program LAYER_test.
foreach(layer base kernels graph ops offload formats transform execute compile calibration extension devices api analysis)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    brink_compile_by_folder(${layer}_test)
    target_link_libraries(${layer}_test PRIVATE brink_${layer} GTest::gtest_main)
    # The support builds graphs, and the executor's tests are to show that it links without any.
    if(NOT layer STREQUAL "execute")
      target_link_libraries(${layer}_test PRIVATE brink_test_support)
    endif()
    add_test(NAME ${layer} COMMAND ${layer}_test WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
endforeach()
target_sources(ops_test PRIVATE api/allocations.cpp)

# The random streams take as long as the rest of the API's tests, and so run beside them.
set(api_filter -StreamProperty.*)
set(streams_filter StreamProperty.*)
if(BRINK_FUZZ)
  # AddressSanitizer holds on to freed memory, and the other two would take a minute each.
  string(APPEND api_filter :Memory.*:OperatorTable.*)
  string(APPEND streams_filter -*Reference)
endif()
set_tests_properties(api PROPERTIES ENVIRONMENT GTEST_FILTER=${api_filter})
add_test(NAME api_streams COMMAND api_test --gtest_filter=${streams_filter})

# PoCL takes seconds to build each kernel that uses local memory, so it gets only the products among those.
set_tests_properties(devices PROPERTIES ENVIRONMENT GTEST_FILTER=-Gpu.*/tiled)
add_test(NAME gpu_tiled_products COMMAND devices_test --gtest_filter=Gpu.*Convolutions/tiled:Gpu.*Products*/tiled)
# All of them run on a simulator, which reports the stray accesses and races that a real device might let pass.
add_test(NAME gpu_under_oclgrind COMMAND oclgrind --check-api --data-races --uniform-writes $<TARGET_FILE:devices_test>
                                         --gtest_filter=Gpu.*/tiled:Gpu.Convolutions/direct-*AtOnce*:*AsLargeAs*)
set_tests_properties(gpu_under_oclgrind PROPERTIES FAIL_REGULAR_EXPRESSION "Oclgrind - ;OCLGRIND FATAL;Kernel: ")
# The linker takes this driver before the library's.
add_executable(no_driver_test no_driver/no_driver_test.cpp ${PROJECT_SOURCE_DIR}/src/execute/gpu/drivers/none/no_driver.cpp)
target_link_libraries(no_driver_test PRIVATE brink_devices brink_test_support GTest::gtest_main)
add_test(NAME gpu_without_a_driver COMMAND no_driver_test)

set_source_files_properties(api/operators/operator_table_test.cpp api/node_tests/node_tests.cpp PROPERTIES
  COMPILE_DEFINITIONS BRINK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# It needs a model from outside the repository, so `make test-real-models` runs it and ctest does not.
add_executable(real_models_test real_models/allocations_test.cpp api/allocations.cpp)
target_link_libraries(real_models_test PRIVATE brink_api brink_test_support GTest::gtest_main)

# The fuzzer's targets are in every build of the tests, which replay the inputs that once made them fail.
add_library(brink_fuzz_targets OBJECT fuzz/data_targets.cpp fuzz/model_target.cpp fuzz/targets.cpp api/allocations.cpp)
target_include_directories(brink_fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(brink_fuzz_targets PUBLIC brink_api brink_data_files)
add_executable(fuzz_test fuzz/replay_test.cpp)
target_link_libraries(fuzz_test PRIVATE brink_fuzz_targets GTest::gtest_main)
add_test(NAME fuzz COMMAND fuzz_test WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_library(brink_fuzz_engine OBJECT fuzz/engine/fuzzer.cpp fuzz/engine/mutators.cpp)
target_link_libraries(brink_fuzz_engine PUBLIC brink_fuzz_targets)
if(BRINK_FUZZ)
  target_compile_options(brink_fuzz_engine PRIVATE -O1 -fno-sanitize=all)
  add_executable(fuzzer $<TARGET_OBJECTS:brink_fuzz_engine>)
  target_link_libraries(fuzzer PRIVATE brink_fuzz_targets -fsanitize=fuzzer)
endif()
