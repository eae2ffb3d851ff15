cmake_minimum_required(VERSION 3.18)
project(sonde VERSION 0.2.0 DESCRIPTION "A sampling profiler for Linux" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(SONDE_WERROR "Treat compiler warnings as errors, and keep assertions" OFF)
option(BUILD_TESTING "Build the tests, which need cmocka" OFF)
option(SONDE_BENCHMARKS "Build the benchmarks' programs" OFF)
set(SONDE_SANITIZE "" CACHE STRING "Sanitizers for everything but libsonde.so, as for -fsanitize")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wshadow)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
    add_compile_options(-Wno-missing-field-initializers) # it mistakes nested designators for that
endif()
if(SONDE_WERROR)
    add_compile_options(-Werror -UNDEBUG)
endif()
add_compile_definitions(_GNU_SOURCE)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set(SONDE_CPU x86_64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(SONDE_CPU aarch64)
else()
    message(FATAL_ERROR "Sonde runs on x86-64 and AArch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

include(packaging/dependencies.cmake)

set(core_folders analysis base binary channel events formats profile record report runtimes
    session sources symbols target unwind)
list(TRANSFORM core_folders REPLACE ".+" "src/\\0/*.c" OUTPUT_VARIABLE core_patterns)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${core_patterns})
set(cpu_sources ${core_sources})
list(FILTER core_sources EXCLUDE REGEX "_(x86_64|aarch64)\\.c$")
list(FILTER cpu_sources INCLUDE REGEX "_${SONDE_CPU}\\.c$")

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/pprof.pb-c.c ${generated}/pprof.pb-c.h
    COMMAND ${protoc_c} --c_out=${generated} -I ${PROJECT_SOURCE_DIR}/src/formats pprof.proto
    DEPENDS src/formats/pprof.proto)

include(web/embed.cmake)

add_library(sonde_core STATIC ${core_sources} ${cpu_sources} ${generated}/pprof.pb-c.c)
target_include_directories(sonde_core PUBLIC src)
target_include_directories(sonde_core SYSTEM PRIVATE ${generated})
target_compile_definitions(sonde_core PUBLIC SONDE_VERSION="${PROJECT_VERSION}")
target_include_directories(sonde_core SYSTEM PUBLIC ${dependency_headers})
target_link_libraries(sonde_core PUBLIC ${dependency_libraries} m pthread resolv ${CMAKE_DL_LIBS})
if(SONDE_SANITIZE)
    target_compile_options(sonde_core PUBLIC -fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(sonde_core PUBLIC -fsanitize=${SONDE_SANITIZE})
endif()

# The program, the library and the tables find each other by relative paths, so the tree can be moved.
file(GLOB event_tables CONFIGURE_DEPENDS data/events/*.json)
foreach(table ${event_tables})
    get_filename_component(name ${table} NAME)
    configure_file(${table} share/sonde/events/${name} COPYONLY)
endforeach()

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
add_library(sonde_commands STATIC ${cli_sources})
target_link_libraries(sonde_commands PUBLIC sonde_core)
add_executable(sonde src/cli/main.c)
target_link_libraries(sonde PRIVATE sonde_commands)

include(packaging/mpi.cmake)
if(MPI_C_FOUND)
    add_executable(sonde-merge-mpi src/mpi/merge_mpi.c)
    target_link_libraries(sonde-merge-mpi PRIVATE sonde_commands MPI::MPI_C)
endif()

function(add_library_part name)
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    add_library(${name} OBJECT ${sources})
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
    target_include_directories(${name} PRIVATE src include)
    target_include_directories(${name} SYSTEM PRIVATE ${dependency_headers})
    target_compile_options(${name} PRIVATE -O2 -fno-strict-aliasing -U_FORTIFY_SOURCE)
endfunction()

# One build of libsonde.so, in a folder of its own, from the core and the other parts named.
function(add_preload_library name folder)
    set(versions ${PROJECT_SOURCE_DIR}/src/preload/versions.map)
    add_library(${name} SHARED $<TARGET_OBJECTS:preload_core>)
    # Before glibc 2.34, these two are libraries of their own.
    target_link_libraries(${name} PRIVATE ${ARGN} -Wl,--as-needed pthread ${CMAKE_DL_LIBS})
    set_target_properties(${name} PROPERTIES OUTPUT_NAME sonde LINK_DEPENDS ${versions} INSTALL_RPATH ""
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    # The handler must never enter the dynamic loader, and must outlive any dlclose.
    target_link_options(${name} PRIVATE -Wl,-z,now,-z,nodelete,-z,defs,--version-script=${versions})
    install(TARGETS ${name} DESTINATION ${folder} COMPONENT main)
endfunction()

add_library_part(preload_core src/preload/*.c src/channel/*.c)
add_preload_library(sonde_preload lib)
add_library_part(preload_heap src/preload/heap/*.c)
# Or the compiler would take the wrappers for the functions that it knows.
target_compile_options(preload_heap PRIVATE -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-free)
add_preload_library(sonde_preload_memory lib/sonde/memory preload_heap)
configure_file(src/preload/python_hook/encodings.py lib/sonde/python/encodings.py COPYONLY)
# Where this name is taken, Python leaves no compiled copy of the hook behind.
file(WRITE ${PROJECT_BINARY_DIR}/lib/sonde/python/__pycache__ "")
add_library_part(preload_io src/preload/io/*.c)
add_preload_library(sonde_preload_io lib/sonde/io preload_io)
add_preload_library(sonde_preload_memory_io lib/sonde/memory-io preload_heap preload_io)

add_custom_target(sonde_links ALL
    COMMAND ${CMAKE_COMMAND} -E create_symlink sonde $<TARGET_FILE_DIR:sonde>/hpcrun-flat
    COMMAND ${CMAKE_COMMAND} -E create_symlink libsonde.so
            $<TARGET_FILE_DIR:sonde_preload>/libhpcrun-flat.so
    DEPENDS sonde sonde_preload)

include(packaging/install.cmake)

if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
if(SONDE_BENCHMARKS)
    add_subdirectory(bench)
endif()
