set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(own_code STATIC unit/own_code.c)
target_include_directories(own_code PUBLIC unit)
target_link_libraries(own_code PUBLIC sonde_core)

foreach(name symbolize make_profile)
    add_executable(${name} unit/${name}.c)
    target_link_libraries(${name} PRIVATE own_code)
endforeach()
