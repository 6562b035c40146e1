add_executable(tenweld-many-threads ManyThreads.cpp)
target_link_libraries(tenweld-many-threads PRIVATE Tenweld::runtime_static)
target_compile_options(tenweld-many-threads PRIVATE $<$<CONFIG:Release>:-O1>)
