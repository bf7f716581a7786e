cmake_minimum_required(VERSION 4.4)
project(speech_probability LANGUAGES C)

find_package(supple 0.1 REQUIRED)

add_executable(speech_probability speech_probability.c)
target_link_libraries(speech_probability PRIVATE supple::supple)
