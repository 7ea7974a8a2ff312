include(${CMAKE_CURRENT_LIST_DIR}/unwarp-targets.cmake)

foreach(component IN LISTS unwarp_FIND_COMPONENTS)
    if(NOT TARGET unwarp::${component} AND unwarp_FIND_REQUIRED_${component})
        set(unwarp_FOUND FALSE)
        set(unwarp_NOT_FOUND_MESSAGE "This installation of unwarp has no library \"${component}\".")
    endif()
endforeach()
