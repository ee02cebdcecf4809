def Small (n : Nat) : Prop := n < 0
axiom given : Small 2
theorem goal : 1 = 2 := absurd given (Nat.not_lt_zero 2)
