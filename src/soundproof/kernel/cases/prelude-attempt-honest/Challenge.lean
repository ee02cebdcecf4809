theorem goal (a : Nat) : a = a := sorry
