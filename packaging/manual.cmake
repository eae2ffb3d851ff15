# cmake -D help2man=PATH -D sonde=PATH -D version=TEXT -D folder=PATH [-D mpi=1] -P manual.cmake
# Makes a manual page from each command's --help, so that the two cannot disagree.

function(write_page name program help_option included)
    # Lines that argp has wrapped would be taken for new paragraphs.
    set(ENV{ARGP_HELP_FMT} rmargin=999,no-dup-args-note)
    file(WRITE ${folder}/${name}.h2m "${included}")
    execute_process(
        COMMAND ${help2man} --no-info --include ${folder}/${name}.h2m "--help-option=${help_option}"
                --version-string=${version} --source "Sonde ${version}" ./${program}
        COMMAND sed -e "s/^[.]TH [^ ]*/.TH ${name}/" -f ${CMAKE_CURRENT_LIST_DIR}/manual.sed
        COMMAND gzip -9n
        WORKING_DIRECTORY ${programs} # help2man hands the program's path to a shell
        OUTPUT_FILE ${folder}/${name}.1.gz RESULTS_VARIABLE statuses)
    if(NOT statuses STREQUAL "0;0;0")
        message(FATAL_ERROR "Cannot make the manual page of ${name}")
    endif()
    file(REMOVE ${folder}/${name}.h2m)
endfunction()

file(MAKE_DIRECTORY ${folder})
get_filename_component(programs ${sonde} DIRECTORY)
set(see_also "[SEE ALSO]\n\\fBsonde\\fR(1)\n")
execute_process(COMMAND ${sonde} --help OUTPUT_VARIABLE help)
string(REGEX MATCHALL "\n  [a-z]+  +[A-Z][^\n]*" commands "${help}")
foreach(line ${commands})
    string(REGEX MATCH "([a-z]+) +(.*)" line "${line}")
    write_page(sonde-${CMAKE_MATCH_1} sonde "${CMAKE_MATCH_1} --help"
        "[NAME]\nsonde-${CMAKE_MATCH_1} \\- ${CMAKE_MATCH_2}\n${see_also}")
endforeach()

write_page(hpcrun-flat hpcrun-flat --help
    "[NAME]\nhpcrun-flat \\- Profile a command into HPCToolkit's flat files\n${see_also}")
if(mpi)
    write_page(sonde-merge-mpi sonde-merge-mpi --help
        "[NAME]\nsonde-merge-mpi \\- Join the profiles of a large job on many nodes\n${see_also}")
endif()
file(READ ${CMAKE_CURRENT_LIST_DIR}/sonde.h2m overview)
write_page(sonde sonde --help "${overview}")
