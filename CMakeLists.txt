cmake_minimum_required(VERSION 3.25)
project(gpuslot VERSION 0.2.0 LANGUAGES CXX)

include(GNUInstallDirs)
option(BUILD_TESTING "Build the tests too" ON)
option(GPUSLOT_LAB "Build the simulated host's programs too" ${BUILD_TESTING})
option(GPUSLOT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${GPUSLOT_WERROR})
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -fstack-protector-strong -ffunction-sections -fdata-sections)
# GCC 12 sees overlapping copies in std::string's operator+ where there are none (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)

find_package(PkgConfig REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(seccomp REQUIRED libseccomp)
pkg_check_modules(service REQUIRED IMPORTED_TARGET libsystemd libcap)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

set(GPUSLOT_LIBEXEC ${CMAKE_INSTALL_LIBEXECDIR}/gpuslot)
set(GPUSLOT_DATA ${CMAKE_INSTALL_DATADIR}/gpuslot)

# gpuslot_library(NAME SOURCES file... NEEDS target...): sources are named without ".cpp".
function(gpuslot_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;NEEDS")
  list(TRANSFORM arg_SOURCES APPEND .cpp)
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_NEEDS})
endfunction()

foreach(folder src/sys src/discovery src/inventory src/history src/health src/export src/leases src/fence cdi src/setup
        src/doctor src/cli hooks packaging)
  add_subdirectory(${folder})
endforeach()

if(GPUSLOT_LAB OR BUILD_TESTING)
  add_subdirectory(tests/lab)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
