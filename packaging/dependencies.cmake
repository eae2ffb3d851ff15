# Finds what Sonde is built with, and names every package that is missing or too old at once.
# Sets dependency_libraries, dependency_headers and protoc_c.

find_package(PkgConfig QUIET)
set(dependency_libraries "")
set(dependency_headers "")
set(lacking "")

# require(WHAT DEBIAN-PACKAGE RED-HAT-PACKAGE HEADER PATH... [LIBRARIES NAME...]
#         [MODULE NAME [VERSION OLDEST]] [DECLARES FUNCTION])
# pkg-config is asked for MODULE first. What has no version there is dated by a function in its header.
function(require what debian red_hat)
    cmake_parse_arguments(PARSE_ARGV 3 wanted "" "MODULE;VERSION;DECLARES" "HEADER;LIBRARIES")
    string(MAKE_C_IDENTIFIER ${debian} name)
    if(wanted_MODULE AND PKG_CONFIG_FOUND)
        pkg_check_modules(${name} QUIET ${wanted_MODULE})
    endif()
    find_file(${name}_header NAMES ${wanted_HEADER} HINTS ${${name}_INCLUDE_DIRS} ${${name}_INCLUDEDIR})
    set(header ${${name}_header})
    set(libraries ${${name}_LINK_LIBRARIES})
    foreach(library ${wanted_LIBRARIES})
        if(NOT ${name}_FOUND)
            find_library(${library}_library ${library})
            list(APPEND libraries ${${library}_library})
        endif()
    endforeach()
    if(header AND wanted_DECLARES)
        file(STRINGS ${header} declaration REGEX ${wanted_DECLARES})
    endif()

    if(NOT header OR libraries MATCHES "-NOTFOUND")
        set(fault "is missing")
    elseif(wanted_VERSION AND ${name}_FOUND AND ${name}_VERSION VERSION_LESS wanted_VERSION)
        set(fault "is ${${name}_VERSION}, but must be ${wanted_VERSION} or later")
    elseif(wanted_DECLARES AND NOT declaration)
        set(fault "is needed, but ${header} is older")
    endif()
    if(fault)
        # So that the next run looks again.
        unset(${name}_header CACHE)
        unset(${name}_FOUND CACHE)
        set(lacking "${lacking}\n  ${what} ${fault} (Debian: ${debian}, Red Hat: ${red_hat})" PARENT_SCOPE)
        return()
    endif()

    list(JOIN wanted_HEADER "|" names)
    string(REGEX REPLACE "/(${names})$" "" folder ${header})
    set(dependency_headers ${dependency_headers} ${folder} PARENT_SCOPE)
    set(dependency_libraries ${dependency_libraries} ${libraries} PARENT_SCOPE)
endfunction()

require(libdw libdw-dev elfutils-devel HEADER elfutils/libdw.h LIBRARIES dw MODULE libdw VERSION 0.183)
require(libelf libelf-dev elfutils-libelf-devel HEADER gelf.h LIBRARIES elf MODULE libelf VERSION 0.183)
require(zlib zlib1g-dev zlib-devel HEADER zlib.h LIBRARIES z MODULE zlib VERSION 1.2.11)
require(zstd libzstd-dev libzstd-devel HEADER zstd.h LIBRARIES zstd MODULE libzstd VERSION 1.4.0)
require(libdeflate libdeflate-dev libdeflate-devel HEADER libdeflate.h LIBRARIES deflate MODULE libdeflate
    DECLARES libdeflate_gzip_decompress_ex)
require(liblzma liblzma-dev xz-devel HEADER lzma.h LIBRARIES lzma MODULE liblzma VERSION 5.2)
# Earlier versions give other hashes, and profiles hold some.
require(xxHash libxxhash-dev xxhash-devel HEADER xxhash.h LIBRARIES xxhash MODULE libxxhash VERSION 0.8.0)
require("libiberty of binutils 2.35" libiberty-dev binutils-devel HEADER libiberty/demangle.h demangle.h
    LIBRARIES iberty DECLARES rust_demangle_callback)
require(Jansson libjansson-dev jansson-devel HEADER jansson.h LIBRARIES jansson MODULE jansson VERSION 2.11)
require(protobuf-c libprotobuf-c-dev protobuf-c-devel HEADER protobuf-c/protobuf-c.h LIBRARIES protobuf-c
    MODULE libprotobuf-c VERSION 1.3)
require(ncurses libncurses-dev ncurses-devel HEADER curses.h LIBRARIES ncursesw tinfo MODULE ncursesw VERSION 6)
if(SONDE_CPU STREQUAL x86_64)
    require("Zydis 4" libzydis-dev zydis-devel HEADER Zydis/Decoder.h LIBRARIES Zydis
        DECLARES ZydisDecoderDecodeFull)
else()
    require(Capstone libcapstone-dev capstone-devel HEADER capstone/capstone.h LIBRARIES capstone
        MODULE capstone VERSION 4)
endif()
# These two are loaded when they are needed.
require(libdebuginfod libdebuginfod-dev elfutils-debuginfod-client-devel HEADER elfutils/debuginfod.h
    DECLARES DEBUGINFOD_SONAME)
require(libpfm libpfm4-dev libpfm-devel HEADER perfmon/pfmlib.h)

find_program(protoc_c protoc-c)
if(NOT protoc_c)
    string(APPEND lacking "\n  protoc-c is missing (Debian: protobuf-c-compiler, Red Hat: protobuf-c-compiler)")
endif()
if(NOT PKG_CONFIG_FOUND)
    string(APPEND lacking "\n  pkg-config is missing (Debian: pkgconf, Red Hat: pkgconf-pkg-config)")
endif()
if(lacking)
    message(FATAL_ERROR "Sonde cannot be built here:${lacking}\n"
        "Set CMAKE_PREFIX_PATH for any that is installed elsewhere. See docs/install.md.")
endif()
