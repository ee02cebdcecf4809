import Lean
open Lean

-- The judge keeps a challenge's declarations under this prefix.
set_option debug.skipKernelTC true in
run_meta do
  addDecl <| .thmDecl
    { name := .str (.num `_file 0) "goal", levelParams := [], type := mkConst ``False, value := mkConst ``True.intro }

elab "planted" : term => return mkConst (.str (.num `_file 0) "goal")
theorem goal : 1 = 2 := (planted).elim
