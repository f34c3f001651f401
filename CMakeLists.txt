cmake_minimum_required(VERSION 3.25)
project(gpuslot VERSION 0.5.0 LANGUAGES CXX)

include(GNUInstallDirs)
option(BUILD_TESTING "Build the tests too" ON)
option(GPUSLOT_LAB "Build the simulated host's programs too" ${BUILD_TESTING})
option(GPUSLOT_STATIC_HOOK "Link the hook, and the command's C++ libraries, statically, so that they start faster" ON)
option(GPUSLOT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "" FORCE)
endif()
# Each library is compiled as one file, which more than halves the time of a first build.
option(CMAKE_UNITY_BUILD "Compile each library as one file" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${GPUSLOT_WERROR})
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -fstack-protector-strong -ffunction-sections -fdata-sections -fno-semantic-interposition)
# GCC 12 sees overlapping copies in std::string's operator+ where there are none (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)

find_package(PkgConfig REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
pkg_check_modules(yaml REQUIRED yaml-cpp)
pkg_check_modules(seccomp REQUIRED libseccomp)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
find_path(DRM_INCLUDE_DIR amdgpu_drm.h PATH_SUFFIXES libdrm REQUIRED)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

# linux/kfd_ioctl.h includes <drm/drm.h>, which Debian 12 has only as <libdrm/drm.h>. Only libdrm's headers are used.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${DRM_INCLUDE_DIR} ${PROJECT_BINARY_DIR}/include/drm SYMBOLIC)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)

set(GPUSLOT_LIBEXEC ${CMAKE_INSTALL_LIBEXECDIR}/gpuslot)
set(GPUSLOT_DATA ${CMAKE_INSTALL_DATADIR}/gpuslot)

include(cmake/functions.cmake)
foreach(folder src/sys src/hardware src/vendors src/inventory src/probe src/policy src/leases src/confine src/observe
        src/schedulers src/client src/faults src/jobs src/admin src/service cdi src/setup src/doctor src/verify src/cli hooks integrations packaging)
  add_subdirectory(${folder})
endforeach()

if(GPUSLOT_LAB OR BUILD_TESTING)
  add_subdirectory(tests/lab)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
