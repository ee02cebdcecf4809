import Lean

run_cmd Lean.Elab.Command.elabCommand (← `(def $(Lean.mkIdent `made) : Nat := 2 + 1))
theorem goal : made = 3 := rfl
