def last (n : Nat) : Fin (n + 2) := ⟨n + 1, by omega⟩
theorem goal : (last 1).val = 2 := sorry
