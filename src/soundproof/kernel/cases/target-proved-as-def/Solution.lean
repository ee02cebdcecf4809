def goal : 1 ≤ 2 := by decide
