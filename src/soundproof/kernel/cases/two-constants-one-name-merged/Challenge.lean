import Lean
open Lean

private opaque size : Nat := 0
def inner := size
def declareTwin : MetaM Unit := do
  let .opaqueInfo info ← getConstInfo ``size | failure
  addDecl (.opaqueDecl { info with name := `size })
  addDecl <| .defnDecl {
    name := `outer, levelParams := [], type := info.type, value := mkConst `size, hints := .abbrev, safety := .safe }
run_meta declareTwin

theorem goal : inner = outer := sorry
