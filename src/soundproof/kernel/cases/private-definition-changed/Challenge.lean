private def limit : Nat := 1
theorem goal : limit = 2 := sorry
