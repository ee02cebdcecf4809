import Lean
open Lean

axiom hidden : Prop

structure Tainted : Prop where
  fine : True
  other : hidden

theorem both : True ∧ True := ⟨trivial, trivial⟩

-- `Tainted` appears only as the name in a projection.
set_option debug.skipKernelTC true in
run_meta do
  addDecl <| .thmDecl
    { name := `goal, levelParams := [], type := mkConst ``True, value := .proj ``Tainted 0 (mkConst ``both) }
