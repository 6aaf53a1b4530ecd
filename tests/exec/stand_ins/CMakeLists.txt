# Each takes the file name and symbol version of the real library, so LD_LIBRARY_PATH can put it in its place.
function(add_stand_in source file)
  add_library(stand_in_${source} SHARED ${source}.cpp)
  set_target_properties(stand_in_${source} PROPERTIES
    UNITY_BUILD OFF PREFIX "" SUFFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_ins)
  target_include_directories(stand_in_${source} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(stand_in_${source} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
  target_link_libraries(stand_in_${source} PRIVATE Threads::Threads ${ARGN})
  target_link_options(stand_in_${source} PRIVATE LINKER:--default-symver)
  add_dependencies(pipevet_tests stand_in_${source})
endfunction()

add_stand_in(cudart libcudart.so.${CUDAToolkit_VERSION_MAJOR})
add_stand_in(cublas libcublas.so.${CUDAToolkit_VERSION_MAJOR} stand_in_cudart)
add_stand_in(nccl libnccl.so.2 stand_in_cudart)
add_stand_in(kernels libpipevet-kernels.so stand_in_cudart)
