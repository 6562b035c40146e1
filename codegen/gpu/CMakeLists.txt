target_sources(tenweld_codegen PRIVATE
  Backend.cpp
  GpuEmitter.cpp
  OpenClC.cpp
  OpenClSubset.cpp)
tenweld_link_llvm(tenweld_codegen
  LLVM NVPTXCodeGen NVPTXDesc NVPTXInfo SPIRVCodeGen SPIRVDesc SPIRVInfo)
