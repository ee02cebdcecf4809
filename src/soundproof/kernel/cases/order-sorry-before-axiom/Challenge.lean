theorem goal : 1 = 2 ∧ 2 = 3 := sorry
