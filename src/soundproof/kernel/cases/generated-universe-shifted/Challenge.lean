def same {α : Sort _} (a : α) := a
theorem goal {α : Sort _} (a : α) : same a = a := sorry
