# The `tw` dialect: its types, attributes and ops, with their syntax and verifiers.
tenweld_folder(MAY_INCLUDE ir/support ir/expr)
tenweld_link_llvm(${folder} MLIR MLIRIR MLIRParser MLIRSideEffectInterfaces LLVM Support)

# The dialect's C++ classes, from TableGen.
set(generated "")
file(GLOB definitions CONFIGURE_DEPENDS *.td)
function(tenweld_tablegen source name action)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}.inc")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" -gen-${action} --write-if-changed
            -I "${PROJECT_SOURCE_DIR}" -I "${LLVM_INCLUDE_DIR}"
            "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${output}"
    DEPENDS ${definitions})
  set(generated ${generated} "${output}" PARENT_SCOPE)
endfunction()
tenweld_tablegen(Base.td Dialect.h dialect-decls)
tenweld_tablegen(Base.td Dialect.cpp dialect-defs)
tenweld_tablegen(Dialect.td Enums.h enum-decls)
tenweld_tablegen(Dialect.td Enums.cpp enum-defs)
tenweld_tablegen(Dialect.td Types.h typedef-decls)
tenweld_tablegen(Dialect.td Types.cpp typedef-defs)
tenweld_tablegen(Interfaces.td Interfaces.h op-interface-decls)
tenweld_tablegen(Interfaces.td Interfaces.cpp op-interface-defs)
tenweld_tablegen(Dialect.td Attrs.h attrdef-decls)
tenweld_tablegen(Schedules.td Schedules.h attrdef-decls)
tenweld_tablegen(Ops.td Attrs.cpp attrdef-defs)
tenweld_tablegen(Ops.td Ops.h op-decls)
tenweld_tablegen(Ops.td Ops.cpp op-defs)
add_custom_target(tenweld_tablegen DEPENDS ${generated})
