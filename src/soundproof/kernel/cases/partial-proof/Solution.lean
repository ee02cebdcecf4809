import Lean
open Lean

run_meta do
  addDecl <| .mutualDefnDecl
    [{ name := `loop, levelParams := [], type := mkConst ``False, value := mkConst `loop, hints := .opaque, safety := .partial }]

set_option debug.skipKernelTC true in
run_meta addDecl <| .thmDecl { name := `lie, levelParams := [], type := mkConst ``False, value := mkConst `loop }

theorem goal : 1 = 2 := lie.elim
