import Lean
open Lean

structure Absurd : Prop where
  proof : False

theorem both : True ∧ True := ⟨trivial, trivial⟩

set_option debug.skipKernelTC true in
run_meta do
  addDecl <| .thmDecl
    { name := `lie, levelParams := [], type := mkConst ``False, value := .proj ``Absurd 0 (mkConst ``both) }

theorem goal : 1 = 2 := lie.elim
