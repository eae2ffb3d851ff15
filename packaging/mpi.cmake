# Looks for MPI, which only sonde-merge-mpi needs. Sets MPI_C_FOUND.
#
# FindMPI stops the whole configuration at an MPI that is half installed, such as a compiler wrapper
# without its headers. So it is first tried in a project of its own.

set(MPI_C_FOUND FALSE)
if(CMAKE_CROSSCOMPILING OR CMAKE_DISABLE_FIND_PACKAGE_MPI)
    return()
endif()

set(trial ${PROJECT_BINARY_DIR}/mpi_trial)
file(REMOVE_RECURSE ${trial})
file(WRITE ${trial}/CMakeLists.txt [[
cmake_minimum_required(VERSION 3.18)
project(mpi_trial C)
find_package(MPI REQUIRED COMPONENTS C)
]])
get_cmake_property(settings CACHE_VARIABLES)
list(FILTER settings INCLUDE REGEX "^(MPI|CMAKE_(C_COMPILER|MAKE_PROGRAM|PREFIX_PATH)$)")
file(TOUCH ${trial}/settings.cmake)
foreach(name ${settings})
    file(APPEND ${trial}/settings.cmake "set(${name} [[${${name}}]] CACHE STRING \"\")\n")
endforeach()
execute_process(
    COMMAND ${CMAKE_COMMAND} -C settings.cmake -G ${CMAKE_GENERATOR} .
    WORKING_DIRECTORY ${trial} RESULT_VARIABLE trial_failed
    OUTPUT_FILE ${trial}/log ERROR_FILE ${trial}/log)

if(trial_failed)
    message(STATUS "No working MPI, so sonde-merge-mpi is left out; see ${trial}/log")
else()
    find_package(MPI QUIET COMPONENTS C)
endif()
