theorem posed (n : Nat) : n < n + 2 := sorry
