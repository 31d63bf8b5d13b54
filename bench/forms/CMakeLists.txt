cmake_minimum_required(VERSION 3.16)
project(forms LANGUAGES CXX)

find_package(rectifier REQUIRED)
add_executable(forms driver.cpp)
target_link_libraries(forms PRIVATE rectifier::rectifier)
