# The OpenCL back end, which makes SPIR-V or OpenCL C.
tenweld_folder(MAY_INCLUDE ir passes/target codegen/executable codegen/emit codegen/llvm
  codegen/gpu/common)
tenweld_link_llvm(${folder} LLVM SPIRVCodeGen SPIRVDesc SPIRVInfo)

# SpirV.cpp resets a variable of LLVM's whose header is not installed, so the library gives its size.
get_target_property(library LLVMSPIRVCodeGen LOCATION)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${library}")
execute_process(COMMAND "${LLVM_TOOLS_BINARY_DIR}/llvm-nm" --defined-only --print-size "${library}"
  OUTPUT_VARIABLE symbols ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES " 0*([0-9a-f]+) B _ZN4llvm19SPIRVModuleAnalysis3MAIE\n")
  message(FATAL_ERROR "${library} has no static SPIRVModuleAnalysis::MAI, so this LLVM needs no "
                      "reset. Remove it as codegen/gpu/opencl/SpirV.cpp says.")
endif()
set_source_files_properties(SpirV.cpp
  PROPERTIES COMPILE_DEFINITIONS "TENWELD_SPIRV_ANALYSIS_BYTES=0x${CMAKE_MATCH_1}")
