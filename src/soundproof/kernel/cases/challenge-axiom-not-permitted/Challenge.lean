def Small (n : Nat) : Prop := n < 3
axiom given : Small 2
theorem goal : 2 < 4 := sorry
