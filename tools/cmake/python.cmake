# The Python package: its extension, its sources, and the program with its back ends, all in one folder.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS tools/python/core.cpp)
target_link_libraries(_core PRIVATE pipevet_commands)
target_compile_options(nanobind-static PRIVATE -w)

set(python_only COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _core DESTINATION pipevet ${python_only})
install(TARGETS pipevet DESTINATION pipevet/bin ${python_only})
if(backend_modules)
  install(TARGETS ${backend_modules} DESTINATION pipevet/bin ${python_only})
endif()
install(DIRECTORY tools/python/pipevet DESTINATION . ${python_only} PATTERN __pycache__ EXCLUDE)
