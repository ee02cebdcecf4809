private def limit : Nat := 2
theorem goal : limit = 2 := rfl
