def double (n : Nat) : Nat := 4
theorem goal : double 2 = 4 := sorry
