# Cross-builds against the arm64 packages that `./dev test --arm64` unpacks beside the build folder.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

get_filename_component(packages ${CMAKE_CURRENT_LIST_DIR}/../build/arm64/sysroot ABSOLUTE)
set(libraries ${packages}/usr/lib/aarch64-linux-gnu ${packages}/lib/aarch64-linux-gnu)
set(CMAKE_LIBRARY_PATH ${libraries})
set(CMAKE_C_FLAGS_INIT "-isystem ${packages}/usr/include")
foreach(folder ${libraries})
    string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -L${folder} -Wl,-rpath-link,${folder}")
endforeach()
