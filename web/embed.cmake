# Joins the viewer's modules into one script, and makes C arrays of it, the style and the markup.
# The modules share one scope in the page, so their top-level names must differ.
set(web ${CMAKE_CURRENT_LIST_DIR})
set(viewer_modules model heap costs branches state display flame gauges timeline table details main)

set(viewer_script "")
foreach(module ${viewer_modules})
    file(READ ${web}/${module}.js text)
    string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
    string(REPLACE "\nexport " "\n" text "${text}")
    string(APPEND viewer_script "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web}/${module}.js)
endforeach()
file(READ ${web}/style.css viewer_style)
file(READ ${web}/body.html viewer_body)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web}/style.css ${web}/body.html)

set(viewer_header "")
foreach(part viewer_script viewer_style viewer_body)
    string(HEX "${${part}}" text)
    string(SHA256 hash "${${part}}")
    string(REGEX REPLACE "(..)" "0x\\1," text "${text}")
    string(REGEX REPLACE "(..)" "0x\\1," hash "${hash}")
    string(APPEND viewer_header "static const unsigned char ${part}[] = {${text}0};\n"
        "static const unsigned char ${part}_sha256[] = {${hash}};\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/viewer.h CONTENT "${viewer_header}" @ONLY)
