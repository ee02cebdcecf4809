import Lean

run_cmd Lean.Elab.Command.elabCommand (← `(def $(Lean.mkIdent `made) : Nat := 3))
theorem goal : made = 3 := sorry
