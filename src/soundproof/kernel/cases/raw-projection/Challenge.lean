import Lean
open Lean

structure Pair where
  left : Nat
  right : Nat

run_meta do
  addDecl <| .defnDecl
    { name := `pick, levelParams := [], hints := .abbrev, safety := .safe
      type := .forallE `p (mkConst ``Pair) (mkConst ``Nat) .default
      value := .lam `p (mkConst ``Pair) (.proj ``Pair 0 (.bvar 0)) .default }

theorem goal : pick ⟨1, 1⟩ = 1 := sorry
