# The mpi and nccl back ends are modules beside the program, which loads one only when it is asked for.
# Each is built if what it needs is installed.

function(pipevet_add_module name)
  file(GLOB sources CONFIGURE_DEPENDS exec/${name}/*.cpp)
  add_library(pipevet-${name} SHARED ${sources})
  target_include_directories(pipevet-${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(pipevet-${name} PUBLIC ${ARGN} Threads::Threads)
  pipevet_unite_by_folder(pipevet-${name})
  add_dependencies(pipevet pipevet-${name})
  set(backend_modules ${backend_modules} pipevet-${name} PARENT_SCOPE)
endfunction()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND AND NOT PIPEVET_PORTABLE)
  pipevet_add_module(mpi MPI::MPI_CXX)
endif()

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ENV NCCL_HOME ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ENV NCCL_HOME ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib)
endif()
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  return()
endif()
file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "^#define NCCL_VERSION_CODE ")
string(REGEX MATCH "[0-9]+" nccl_version "${nccl_version}")
if(nccl_version LESS 22200)
  message(WARNING "The nccl back end is not built: it needs NCCL 2.22 or later, and ${NCCL_INCLUDE_DIR} has an older one")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90) # Later GPUs compile the last when it is loaded.
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_STANDARD 17)
if(PIPEVET_PORTABLE)
  # A manylinux wheel may not link to CUDA or NCCL. The program loads the libraries that this file lists before the module.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  set(backend_files ${PROJECT_BINARY_DIR}/libpipevet-nccl.needs)
  file(WRITE ${backend_files}
    "libcudart.so.${CUDAToolkit_VERSION_MAJOR}\nlibcublas.so.${CUDAToolkit_VERSION_MAJOR}\nlibnccl.so.2\n")
else()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  set(nvidia_libraries CUDA::cudart CUDA::cublas ${NCCL_LIBRARY})
endif()
enable_language(CUDA)

add_library(pipevet-kernels SHARED exec/nccl/kernels.cu)
target_include_directories(pipevet-kernels PRIVATE ${PROJECT_SOURCE_DIR})
list(APPEND backend_modules pipevet-kernels)
pipevet_add_module(nccl pipevet-kernels ${nvidia_libraries})
target_include_directories(pipevet-nccl SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})

add_executable(check_kernels tools/gpu/check_kernels.cpp)
target_link_libraries(check_kernels PRIVATE pipevet_library pipevet-nccl)
