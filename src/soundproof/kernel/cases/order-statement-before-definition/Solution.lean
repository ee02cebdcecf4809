def double (_ : Nat) : Nat := 5
theorem goal : double 2 = 5 := sorry
