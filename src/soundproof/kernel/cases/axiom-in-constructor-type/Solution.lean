axiom hidden : Nat
inductive Choice where
  | plain
  | tainted (i : Fin hidden)
theorem goal : True := (fun _ : Choice => trivial) .plain
