theorem Exercise.proof_1 : 1 = 2 := sorry
theorem Exercise.main : 1 = 1 := sorry
