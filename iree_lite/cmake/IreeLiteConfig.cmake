# find_package(IreeLite) reads this file. `iree-lite-compile --cmake-dir` prints its folder.
#
#   iree_lite_add_library(<name> <file.mlir>...
#       [CPU <cpu>] [OPENMP] [SCHEDULES <file>] [PLUGINS <file.py>...]
#       [PASSES_AFTER <stage=pipeline>...] [OPTIONS <flag>...] [DEPENDS <file>...])
#
# makes a static library of the files. A target that links it can include <file>.h for each of them.

if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "IreeLite needs CMake 3.20 or newer, for depfiles")
endif()
cmake_policy(VERSION 3.20)

find_program(IREE_LITE_COMPILE iree-lite-compile REQUIRED)
set(IREE_LITE_CPU host CACHE STRING "The CPU that iree-lite compiles for: host, or LLVM's name for one")

function(iree_lite_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPENMP" "CPU;SCHEDULES" "PLUGINS;PASSES_AFTER;OPTIONS;DEPENDS")
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "iree_lite_add_library(${name}) needs at least one MLIR file")
  endif()
  if(NOT arg_CPU)
    set(arg_CPU "${IREE_LITE_CPU}")
  endif()
  if(CMAKE_C_COMPILER_LOADED)
    set(language C)
  else()
    set(language CXX)
  endif()

  set(flags "--cpu=${arg_CPU}" ${arg_OPTIONS})
  set(inputs "${IREE_LITE_COMPILE}" ${arg_DEPENDS})
  if(arg_OPENMP)
    list(APPEND flags --threads=openmp)
  endif()
  if(arg_SCHEDULES)
    cmake_path(ABSOLUTE_PATH arg_SCHEDULES)
    list(APPEND flags "--schedules=${arg_SCHEDULES}")
    list(APPEND inputs "${arg_SCHEDULES}")
  endif()
  foreach(plugin IN LISTS arg_PLUGINS)
    cmake_path(ABSOLUTE_PATH plugin)
    list(APPEND flags "--load-pass-plugin=${plugin}")
    list(APPEND inputs "${plugin}")
  endforeach()
  foreach(pipeline IN LISTS arg_PASSES_AFTER)
    list(APPEND flags "--passes-after=${pipeline}")
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.iree-lite")
  set(outputs "")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM LAST_ONLY stem)
    set(base "${folder}/${stem}")
    if("${base}.o" IN_LIST outputs)
      message(FATAL_ERROR "iree_lite_add_library(${name}): two files would both make ${stem}.h")
    endif()
    # The depfile adds what only the compiler knows, such as the modules that a plugin imports.
    add_custom_command(
      OUTPUT "${base}.o" "${base}.h"
      COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
      COMMAND "${IREE_LITE_COMPILE}" "${source}" ${flags} -o "${base}.o" "--header=${base}.h" "--depfile=${base}.d"
      DEPENDS "${source}" ${inputs}
      DEPFILE "${base}.d"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      COMMENT "Compiling ${stem}.mlir with iree-lite"
      VERBATIM)
    list(APPEND outputs "${base}.o" "${base}.h")
  endforeach()

  add_library(${name} STATIC ${outputs})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} INTERFACE m)
  if(arg_OPENMP)
    find_package(OpenMP REQUIRED COMPONENTS ${language})
    target_link_libraries(${name} INTERFACE OpenMP::OpenMP_${language})
  endif()
endfunction()
