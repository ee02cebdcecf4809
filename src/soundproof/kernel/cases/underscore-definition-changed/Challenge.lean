def _limit : Nat := 1
theorem goal : _limit = 2 := sorry
