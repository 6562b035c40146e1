target_sources(tenweld_codegen PRIVATE
  attention/Intervals.cpp
  attention/KeyPieces.cpp
  attention/MmaAttention.cpp
  attention/OnlineSoftmax.cpp
  attention/QueryBlock.cpp
  attention/ScoreFormula.cpp
  attention/WgmmaAttention.cpp
  Backend.cpp
  GpuEmitter.cpp
  IntelDisguises.cpp
  OpenClC.cpp
  OpenClSubset.cpp
  Parameters.cpp
  Ptx.cpp
  SpirV.cpp
  mma/Blocks.cpp
  mma/Epilogue.cpp
  mma/MmaProducts.cpp
  mma/StagedOperand.cpp
  mma/WgmmaProducts.cpp)
tenweld_link_llvm(tenweld_codegen
  LLVM NVPTXCodeGen NVPTXDesc NVPTXInfo SPIRVCodeGen SPIRVDesc SPIRVInfo)

# SpirV.cpp resets a variable of LLVM's whose header is not installed, so the library gives its size.
get_target_property(library LLVMSPIRVCodeGen LOCATION)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${library}")
execute_process(COMMAND "${LLVM_TOOLS_BINARY_DIR}/llvm-nm" --defined-only --print-size "${library}"
  OUTPUT_VARIABLE symbols ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES " 0*([0-9a-f]+) B _ZN4llvm19SPIRVModuleAnalysis3MAIE\n")
  message(FATAL_ERROR "${library} has no zero-initialised SPIRVModuleAnalysis::MAI. "
                      "See whether this LLVM needs the reset in codegen/gpu/SpirV.cpp.")
endif()
set_source_files_properties(SpirV.cpp TARGET_DIRECTORY tenweld_codegen
  PROPERTIES COMPILE_DEFINITIONS "TENWELD_SPIRV_ANALYSIS_BYTES=0x${CMAKE_MATCH_1}")
