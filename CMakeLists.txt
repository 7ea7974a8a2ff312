# The C libraries alone, for other builds to embed: see docs/embed.md. pip builds the rest.
cmake_minimum_required(VERSION 3.21)

file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]*[0-9]" version "${version}")
project(unwarp VERSION ${version} LANGUAGES C)

option(UNWARP_INSTALL "Install unwarp's C libraries" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()

include(GNUInstallDirs)
set(source ${PROJECT_SOURCE_DIR}/src/unwarp)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
set(tiny_dir ${CMAKE_INSTALL_DATADIR}/unwarp/tiny)

# Publish the target unwarp_NAME as unwarp::NAME, and to pkg-config as unwarp-NAME.
function(unwarp_publish name description include_dir libs)
    add_library(unwarp::${name} ALIAS unwarp_${name})
    set_target_properties(unwarp_${name} PROPERTIES EXPORT_NAME ${name})
    if(UNWARP_INSTALL)
        # Paths count from the file itself, so that the installation can be moved.
        cmake_path(ABSOLUTE_PATH include_dir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
        cmake_path(RELATIVE_PATH include_dir BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR})
        configure_file(cmake/unwarp.pc.in unwarp-${name}.pc @ONLY)
        install(FILES ${PROJECT_BINARY_DIR}/unwarp-${name}.pc DESTINATION ${pkgconfig_dir})
        install(TARGETS unwarp_${name} EXPORT unwarp)
    endif()
endfunction()

# A static library of the C files in one folder. Further arguments are what it links with.
function(unwarp_library name description)
    file(GLOB files CONFIGURE_DEPENDS ${source}/${name}/*.c)
    add_library(unwarp_${name} STATIC ${files})
    set_target_properties(unwarp_${name} PROPERTIES C_STANDARD 11)
    if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
        set_target_properties(unwarp_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    endif()
    target_include_directories(unwarp_${name} INTERFACE
        $<BUILD_INTERFACE:${source}/${name}/include>
        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(unwarp_${name} PRIVATE ${ARGN})
    list(JOIN ARGN " " libs)
    unwarp_publish(${name} "${description}" ${CMAKE_INSTALL_INCLUDEDIR}
        "-L\${libdir} -lunwarp_${name} ${libs}")
    if(UNWARP_INSTALL)
        install(DIRECTORY ${source}/${name}/include/ TYPE INCLUDE)
    else()
        set_target_properties(unwarp_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
endfunction()

unwarp_library(live "Turns a counter's readings into times with bounds, as they come")
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    unwarp_library(record "Records events as CTF" -pthread)
endif()

# The core stays source, so that it gets the firmware's own compiler and flags.
add_library(unwarp_tiny INTERFACE)
target_sources(unwarp_tiny INTERFACE
    $<BUILD_INTERFACE:${source}/record/tiny/unwarp_tiny.c>
    $<INSTALL_INTERFACE:${tiny_dir}/unwarp_tiny.c>)
target_include_directories(unwarp_tiny INTERFACE
    $<BUILD_INTERFACE:${source}/record/tiny>
    $<INSTALL_INTERFACE:${tiny_dir}>)
unwarp_publish(tiny "Records events on a microcontroller" ${tiny_dir} "\${includedir}/unwarp_tiny.c")

if(UNWARP_INSTALL)
    include(CMakePackageConfigHelpers)
    # A 32-bit firmware must find the core in an installation for a 64-bit host.
    write_basic_package_version_file(unwarp-config-version.cmake
        COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
    set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/unwarp)
    install(EXPORT unwarp FILE unwarp-targets.cmake NAMESPACE unwarp:: DESTINATION ${package_dir})
    install(FILES cmake/unwarp-config.cmake ${PROJECT_BINARY_DIR}/unwarp-config-version.cmake
        DESTINATION ${package_dir})
    install(DIRECTORY ${source}/record/tiny/ DESTINATION ${tiny_dir})
endif()
