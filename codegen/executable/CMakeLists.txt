# Assembles the runtime's executable from a launch list, and writes it as a .twm or an object file.
tenweld_folder(MAY_INCLUDE ir passes/target runtime/core runtime/cpu runtime/file)
