cmake_minimum_required(VERSION 3.16)
project(classify LANGUAGES CXX)

find_package(rectifier REQUIRED)

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE rectifier::rectifier)
