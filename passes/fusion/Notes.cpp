#include "passes/fusion/Notes.h"

namespace tw::fusion {

Location withNote(Location location, const Note &note) {
  mlir::Builder builder(location.getContext());
  return builder.getFusedLoc(
      location, builder.getArrayAttr({ExprAttr::get(builder.getContext(), note.savedBytes),
                                      builder.getStringAttr(note.obstacle), note.location}));
}

SmallVector<Note, 1> notesOf(LaunchOp launch) {
  SmallVector<Note, 1> notes;
  launch.getLoc()->walk([&](Location part) {
    auto fused = dyn_cast<mlir::FusedLoc>(part);
    auto fields = fused ? llvm::dyn_cast_if_present<mlir::ArrayAttr>(fused.getMetadata()) : nullptr;
    // IR text may hold metadata of any form.
    if (fields && fields.size() == 3 && isa<ExprAttr>(fields[0]) &&
        isa<mlir::StringAttr>(fields[1]) && isa<mlir::LocationAttr>(fields[2]))
      notes.push_back({cast<ExprAttr>(fields[0]).getValue(), cast<mlir::StringAttr>(fields[1]),
                       cast<mlir::LocationAttr>(fields[2])});
    return mlir::WalkResult::advance();
  });
  return notes;
}

} // namespace tw::fusion
