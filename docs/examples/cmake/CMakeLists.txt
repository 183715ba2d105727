# cmake -S . -B build -G Ninja && cmake --build build && build/average
cmake_minimum_required(VERSION 3.20)
project(average C)

find_program(IREE_LITE_COMPILE iree-lite-compile REQUIRED)
execute_process(
  COMMAND "${IREE_LITE_COMPILE}" --cmake-dir
  OUTPUT_VARIABLE IreeLite_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(IreeLite REQUIRED)

iree_lite_add_library(kernels kernel.mlir
  PLUGINS ../plugin/my_pass.py
  PASSES_AFTER graph=div-to-mul)

add_executable(average main.c)
target_link_libraries(average PRIVATE kernels)
