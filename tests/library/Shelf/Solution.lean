theorem the_idea (n : Nat) : n < n + 2 := by omega
