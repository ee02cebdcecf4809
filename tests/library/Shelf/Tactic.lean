import Lean.Elab.Tactic.Basic

open Lean Elab Tactic

initialize splits : IO.Ref Nat ← IO.mkRef 0

/-- Splits conjunctions and closes the parts by assumption. It runs interpreted, after an initialiser. -/
elab "take_apart" : tactic => do
  splits.modify (· + 1)
  evalTactic (← `(tactic| repeat' first | assumption | apply And.intro))
