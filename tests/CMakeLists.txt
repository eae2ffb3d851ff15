set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(own_code STATIC unit/own_code.c)
target_include_directories(own_code PUBLIC unit)
target_link_libraries(own_code PUBLIC sonde_core)

set(tools symbolize make_profile make_timeline)
if(SONDE_CPU STREQUAL x86_64)
    list(APPEND tools step_oracle)
endif()
foreach(name ${tools})
    add_executable(${name} unit/${name}.c)
    target_link_libraries(${name} PRIVATE own_code)
endforeach()

find_library(cmocka_library cmocka REQUIRED)
file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE own_code ${cmocka_library})
endforeach()

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
add_executable(fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz PRIVATE sonde_commands)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

# pytest runs the unit tests too, so that there is one count.
add_test(NAME all COMMAND /usr/bin/python3 -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(all PROPERTIES ENVIRONMENT SONDE_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 3600)
