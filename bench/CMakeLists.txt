set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(timed timed.c)
add_executable(pause pause.c)
add_executable(unwind_speed unwind_speed.c)
target_link_libraries(unwind_speed PRIVATE unwind own_code)
add_executable(replay replay.c)
target_link_libraries(replay PRIVATE sonde_core)
