def _limit : Nat := 2
theorem goal : _limit = 2 := rfl
