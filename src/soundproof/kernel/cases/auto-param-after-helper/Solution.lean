theorem helper (n : Nat) (h : n = 0 := by rfl) : n = 0 := h
def limit (n : Nat) (h : 0 < n := by decide) : Fin n := ⟨0, h⟩
theorem goal : (limit 3).val = 0 := rfl
