# The Python package: its extension, its sources, the program with its back ends, the C++ library and the examples.

# From Python 3.12 on, a wheel's extension keeps to the stable ABI, and so serves every later Python too.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS tools/python/core.cpp)
target_link_libraries(_core PRIVATE pipevet_commands)
foreach(nanobind IN ITEMS nanobind-static nanobind-static-abi3)
  if(TARGET ${nanobind})
    target_compile_options(${nanobind} PRIVATE -w)
  endif()
endforeach()

# A RUNPATH would hide the RPATH of conda's Python. The extension would then load the system's libstdc++, which is too
# old for conda's PyTorch.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/bin)

set(python_only COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _core DESTINATION pipevet ${python_only})
install(TARGETS pipevet ${backend_modules} DESTINATION pipevet/bin ${python_only})
install(FILES ${backend_files} ${bundled_libraries} DESTINATION pipevet/bin ${python_only})
install(DIRECTORY tools/python/pipevet DESTINATION . ${python_only} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY examples docs/schemas DESTINATION pipevet ${python_only} PATTERN __pycache__ EXCLUDE)
