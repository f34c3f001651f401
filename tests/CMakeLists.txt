find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_executable(unit-tests unit/cdi_test.cpp unit/config_test.cpp unit/discovery_test.cpp unit/hooks_test.cpp
               unit/inventory_test.cpp unit/picker_test.cpp unit/table_test.cpp unit/text_test.cpp)
target_link_libraries(unit-tests PRIVATE hooks setup GTest::gmock_main rapidcheck)
target_compile_options(unit-tests PRIVATE -O0)
add_test(NAME unit COMMAND unit-tests)

add_executable(stopwatch bench/stopwatch.cpp)
