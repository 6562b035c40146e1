target_sources(tenweld_codegen PRIVATE
  Backend.cpp
  GpuEmitter.cpp
  OpenClC.cpp
  OpenClSubset.cpp
  SpirV.cpp)
tenweld_link_llvm(tenweld_codegen
  LLVM NVPTXCodeGen NVPTXDesc NVPTXInfo SPIRVCodeGen SPIRVDesc SPIRVInfo)
