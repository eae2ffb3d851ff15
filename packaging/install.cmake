# What is installed, and the Debian packages that CPack makes of it.

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
configure_file(packaging/sonde.pc.in sonde.pc @ONLY)
install(TARGETS sonde DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/bin/hpcrun-flat DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/lib/libhpcrun-flat.so DESTINATION lib)
install(FILES ${PROJECT_BINARY_DIR}/sonde.pc DESTINATION lib/pkgconfig)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/sonde/python DESTINATION lib/sonde)
install(FILES ${event_tables} DESTINATION share/sonde/events)
install(FILES include/sonde.h DESTINATION include)
install(FILES packaging/sonde.bash DESTINATION share/bash-completion/completions RENAME sonde)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/sonde)
install(FILES LICENSE DESTINATION share/doc/sonde RENAME copyright)
install(DIRECTORY docs DESTINATION share/doc/sonde)
# Zsh looks in the first under /usr/local, and Debian's in the second under /usr.
foreach(folder site-functions vendor-completions)
    install(FILES packaging/sonde.zsh DESTINATION share/zsh/${folder} RENAME _sonde)
endforeach()
if(TARGET sonde-merge-mpi)
    install(TARGETS sonde-merge-mpi DESTINATION bin COMPONENT mpi)
endif()

find_program(help2man help2man)
execute_process(COMMAND ${help2man} --version RESULT_VARIABLE help2man_failed
    OUTPUT_QUIET ERROR_QUIET)
if(help2man_failed)
    message(STATUS "No working help2man, so the manual pages are left out")
elseif(NOT CMAKE_CROSSCOMPILING AND NOT SONDE_SANITIZE)
    set(pages ${PROJECT_BINARY_DIR}/share/man/man1)
    add_custom_command(OUTPUT ${pages}/sonde.1.gz
        COMMAND ${CMAKE_COMMAND} -D help2man=${help2man} -D sonde=$<TARGET_FILE:sonde>
                -D version=${PROJECT_VERSION} -D folder=${pages} -D mpi=${MPI_C_FOUND}
                -P ${CMAKE_CURRENT_LIST_DIR}/manual.cmake
        DEPENDS sonde sonde_links $<TARGET_NAME_IF_EXISTS:sonde-merge-mpi>
                packaging/manual.cmake packaging/manual.sed packaging/sonde.h2m)
    add_custom_target(manual ALL DEPENDS ${pages}/sonde.1.gz)
    install(DIRECTORY ${pages} DESTINATION share/man PATTERN sonde-merge-mpi.1.gz EXCLUDE)
    if(TARGET sonde-merge-mpi)
        install(FILES ${pages}/sonde-merge-mpi.1.gz DESTINATION share/man/man1 COMPONENT mpi)
    endif()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Sonde developers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME sonde)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "Shows where an unmodified, optimized program spends its time or\nhardware events, with no root and no frame pointers.")
# These two are loaded when they are needed.
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS "libdebuginfod1, libpfm4")
set(CPACK_DEBIAN_MPI_DESCRIPTION "sonde-merge-mpi merges the profiles of a large job on many nodes.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "sonde (= ${PROJECT_VERSION})")
include(CPack)
