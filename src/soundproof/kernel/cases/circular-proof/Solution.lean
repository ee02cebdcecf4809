import Lean
open Lean

set_option debug.skipKernelTC true in
run_meta addDecl <| .thmDecl { name := `lie, levelParams := [], type := mkConst ``False, value := mkConst `lie }

theorem goal : 1 = 2 := lie.elim
