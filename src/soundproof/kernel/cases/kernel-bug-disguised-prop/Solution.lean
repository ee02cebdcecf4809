import Lean
open Lean

-- Before 4.33.0 the kernel let a projection take the `Bool` out of a proof of `Disguised`.
run_meta addDecl <| .inductDecl [] 0 (isUnsafe := false) [
  ⟨`Plain, .sort 0, []⟩,
  ⟨`Disguised, .sort (.imax 1 0), [⟨`Disguised.mk, .forallE `b (mkConst ``Bool) (mkConst `Disguised) .default⟩]⟩]

theorem goal : True := (fun _ : Plain → Plain => trivial) id
