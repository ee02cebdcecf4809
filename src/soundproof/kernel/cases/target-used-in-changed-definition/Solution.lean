theorem positive : 0 < 5 := by decide
def first : Fin 5 := ⟨0 * 1, positive⟩
theorem goal : first.val = 0 := rfl
