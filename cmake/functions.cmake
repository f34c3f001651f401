# gpuslot_library(NAME SOURCES file... NEEDS target...): sources are named without ".cpp".
function(gpuslot_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;NEEDS")
  list(TRANSFORM arg_SOURCES APPEND .cpp)
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_NEEDS})
  set_property(GLOBAL APPEND PROPERTY gpuslot_libraries ${name})
endfunction()

# Gives TARGET the sources and the settings of each PART, and lists those sources in compile_commands.json only for TARGET.
function(gpuslot_merge target)
  foreach(part ${ARGN})
    get_target_property(folder ${part} SOURCE_DIR)
    get_target_property(sources ${part} SOURCES)
    get_target_property(needs ${part} LINK_LIBRARIES)
    foreach(source ${sources})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
      target_sources(${target} PRIVATE ${source})
    endforeach()
    target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:${part},COMPILE_DEFINITIONS>)
    target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:${part},INCLUDE_DIRECTORIES>)
    target_link_libraries(${target} PRIVATE ${needs})
    set_target_properties(${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
endfunction()

# Makes the library LIST_FUNCTION, whose function of that name returns what FUNCTION returns in each plug-in's namespace.
function(gpuslot_plugin_list list_function type header function libraries)
  foreach(plugin ${ARGN})
    string(APPEND declarations "namespace ${plugin} {\n${type} ${function}();\n}\n")
    string(APPEND calls "${plugin}::${function}(), ")
    string(REPLACE NAME ${plugin} library ${libraries})
    list(APPEND needs ${library})
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/plugins.cpp.in ${list_function}.cpp @ONLY)
  gpuslot_library(${list_function} SOURCES ${CMAKE_CURRENT_BINARY_DIR}/${list_function} NEEDS ${needs})
endfunction()

# gpuslot_plugins(KIND TYPE HEADER_FOLDER NAME...): adds each folder, and lists them for the hook and for the command.
function(gpuslot_plugins kind type folder)
  foreach(plugin ${ARGN})
    add_subdirectory(${plugin})
  endforeach()
  gpuslot_plugin_list(${kind}s ${type} ${folder}/${kind}.hpp ${kind} ${kind}_NAME ${ARGN})
  gpuslot_plugin_list(${kind}_tools ${type}Tools ${folder}/${kind}_tools.hpp tools ${kind}_NAME_tools ${ARGN})
endfunction()

# install() removes a file and then writes it, and a container that started meanwhile would fail on the hook.
# So a program is installed beside its place, and renamed.
function(gpuslot_install_program target folder)
  install(TARGETS ${target} DESTINATION ${folder}/.new)
  install(CODE "
    cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${folder}\" OUTPUT_VARIABLE folder)
    file(RENAME \"\$ENV{DESTDIR}\${folder}/.new/${target}\" \"\$ENV{DESTDIR}\${folder}/${target}\")
    file(REMOVE_RECURSE \"\$ENV{DESTDIR}\${folder}/.new\")
    list(TRANSFORM CMAKE_INSTALL_MANIFEST_FILES REPLACE \"/[.]new/\" /)")
endfunction()
