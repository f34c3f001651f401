# linux/kfd_ioctl.h includes <drm/drm.h>, which Debian 12 has only as <libdrm/drm.h>.
find_path(LIBDRM_HEADERS drm.h PATH_SUFFIXES libdrm REQUIRED)
file(CREATE_LINK ${LIBDRM_HEADERS} ${CMAKE_CURRENT_BINARY_DIR}/drm SYMBOLIC)
add_library(kfd-standin MODULE amdgpu_standin.cpp drm_standin.cpp intel_standin.cpp kfd_standin.cpp preload.cpp)
target_include_directories(kfd-standin SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

find_library(HSA_RUNTIME hsa-runtime64 REQUIRED)
add_executable(as-user as_user.cpp)
add_executable(rocm-agents rocm_agents.cpp)
target_link_libraries(rocm-agents PRIVATE ${HSA_RUNTIME})

add_library(nvml-standin MODULE nvml_standin.cpp)
add_library(cuda-standin MODULE cuda_standin.cpp)
