# lwip.c, on the library as lwIP's own CMake files build it.
cmake_minimum_required(VERSION 3.21)
project(lwip_board C)
set(LWIP_INCLUDE_DIRS ${LWIP_DIR}/src/include ${CMAKE_CURRENT_SOURCE_DIR}/lwip)
include(${LWIP_DIR}/src/Filelists.cmake)
add_executable(lwip.elf lwip.c ${lwipmqtt_SRCS})
target_include_directories(lwip.elf PRIVATE ${LWIP_INCLUDE_DIRS})
target_link_libraries(lwip.elf lwipcore)
